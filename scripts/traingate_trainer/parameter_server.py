"""Parameter-server mode: each server owns a slice of the weights, and trainers talk only to servers."""

import select

import numpy as np

from traingate_trainer.data import Batch, Data
from traingate_trainer.links import SocketLink, accept, call, listen
from traingate_trainer.model import Array, Model
from traingate_trainer.optimizers import OPTIMIZERS
from traingate_trainer.options import Options
from traingate_trainer.trainer import Sums, Trainer, make_schedule
from traingate_trainer.world import RankGroup, place


def _address(endpoint: str) -> tuple[str, int]:
    host, _, port = endpoint.rpartition(":")
    if not host or not port.isdigit():
        raise ValueError(f"{endpoint!r} should be HOST:PORT")
    return host, int(port)


def serve(options: Options, data: Data) -> None:
    """Answers each gradient with the new weights, until every trainer has gone."""
    everything = Model(data.features, options.hidden, data.classes).initial_weights(options.seed, rank=0)
    weights = np.array_split(everything, len(options.servers))[options.servers.index(options.serve)]
    optimizer, schedule = OPTIMIZERS[options.optimizer](len(weights)), make_schedule(options, data)
    links = accept(listen(*_address(options.serve)), range(options.trainers))
    for link in links:
        link.send(weights)
    steps = dict.fromkeys(links, 0)
    while steps:
        heard = list(steps) if options.update == "sync" else [_first_ready(list(steps))]
        try:
            total = Sums.unpacked(np.sum([link.receive() for link in heard], axis=0))
        except ConnectionError:
            steps = {link: step for link, step in steps.items() if link not in heard}
            continue
        loss, gradient = total.means()
        optimizer.update(weights, gradient, schedule.rate(steps[heard[0]] + 1))
        for link in heard:
            steps[link] += 1
            link.send(np.append(weights, np.array([loss, gradient @ gradient], np.float32)))


def _first_ready(links: list[SocketLink]) -> SocketLink:
    ready = select.select([link.socket for link in links], [], [])[0]
    return next(link for link in links if link.socket in ready)


class Worker(Trainer):
    def __init__(self, options: Options, data: Data) -> None:
        world = RankGroup(*place())
        self.servers = [call(*_address(endpoint), world.rank) for endpoint in options.servers]
        super().__init__(options, data, world, world)

    def initial_weights(self) -> Array:
        return np.concatenate([server.receive() for server in self.servers])

    def learn(self, batch: Batch) -> dict[str, float]:
        sums = self.accumulate(batch.split(self.options.accumulate))
        for server, part in zip(self.servers, np.array_split(sums.gradient, len(self.servers)), strict=True):
            server.send(sums._replace(gradient=part).packed())
        replies = [server.receive() for server in self.servers]
        self.weights = np.concatenate([reply[:-2] for reply in replies])
        return {"loss": float(replies[0][-2]), "grad_norm": sum(float(reply[-1]) for reply in replies) ** 0.5}

    def test_totals(self) -> Array:
        return self.score(np.arange(len(self.data.test)))
