"""TensorFlow's TF_CONFIG. Each role is a task type; a plain command makes workers."""

import json

from traingate.launch.launchers.roles import Roles


class TfConfig(Roles):
    name = "tf_config"

    def peer_variables(self, own: dict[str, str], endpoints: dict[str, list[str]]) -> dict[str, str]:
        task = {"type": own["TRAINGATE_ROLE"], "index": int(own["TRAINGATE_ROLE_ID"])}
        config = json.dumps({"cluster": endpoints, "task": task})
        return {**super().peer_variables(own, endpoints), "TF_CONFIG": config}
