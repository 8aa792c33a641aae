"""The `launcher` key of a run: a kind's name, or a mapping with its options."""

from typing import Any, Self

from pydantic import model_validator

from traingate import plugins
from traingate.config.fields import Closed, Count, Templated, Text, Texts, Words
from traingate.errors import UserError


class LauncherKeys(Closed):
    kind: Text = "local"
    """What starts the ranks: local, srun, mpirun, torchrun, tf_config, roles, poprun, jsrun, prefix, none,
    itself, or a plugin's name."""
    program: Templated[Words] | None = None
    """The launcher's own command, where it is not the usual one; for `prefix`, the whole prefix."""
    options: Templated[Words] | None = None
    """More arguments for the launcher, after those that traingate writes."""
    hosts: Templated[Texts] | None = None
    """For mpirun and poprun: NAME or NAME:SLOTS for each node. By default those of the allocation."""
    first_hosts: Templated[Count] | None = None
    """Use only this many of `hosts`; too few is an error."""
    ranks_per_node: Templated[Count] | None = None
    """For srun, mpirun and jsrun. By default the ranks are spread evenly."""
    forward: Templated[Texts] | None = None
    """For Open MPI: names of the caller's variables to pass to remote ranks, beside those of `env`."""
    mca: Templated[dict[str, Text]] | None = None
    """Open MPI's parameters, such as `{pml: ob1}`."""
    replicas: Templated[Count] | None = None
    """For poprun: the replicas of all instances together; by default one for each rank."""
    mpi_global_args: Templated[Words] | None = None
    """For poprun: the words of --mpi-global-args."""
    mpi_local_args: Templated[Words] | None = None
    """For poprun: the words of --mpi-local-args."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, data: Any) -> Any:
        return {"kind": data} if isinstance(data, str) else data

    @model_validator(mode="after")
    def _options_fit_the_kind(self) -> Self:
        given = self.model_fields_set - {"kind"}
        try:  # A template is checked once it is rendered.
            keys = given if "{" in self.kind else set(plugins.find("launcher", self.kind).keys)
        except UserError as error:
            raise ValueError(str(error)) from None
        if strangers := given - keys:
            raise ValueError(f"the launcher {self.kind} has no option {', '.join(sorted(strangers))}")
        if self.kind == "prefix" and not self.program:
            raise ValueError("the launcher prefix needs `program`")
        hosts, first = self.hosts or [], self.first_hosts
        if isinstance(first, int) and isinstance(hosts, list) and len(hosts) < first:
            raise ValueError(f"first_hosts is {first}, but `hosts` lists only {len(hosts)}")
        return self
