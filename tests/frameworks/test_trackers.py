"""The real W&B, MLflow, Hugging Face and S3 clients in a private start, pointed at the test's own server."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from launch_support import conducted, explained, run, snapshot

pytestmark = pytest.mark.frameworks
PACKAGES = "wandb mlflow-skinny huggingface_hub boto3 aiohttp"
CARRY_ON = {
    "wandb": "import wandb; wandb.login(key='0' * 40); wandb.init(mode='online').log({'a': 1})",
    "mlflow": """import mlflow; mlflow.set_tracking_uri(URL); mlflow.set_experiment('e')
with mlflow.start_run(): mlflow.log_metric('a', 1); mlflow.log_artifact('last.pt')
mlflow.MlflowClient(URL).create_experiment('other')""",
    "hub": """import huggingface_hub as hub
assert hub.create_repo('me/model', exist_ok=True).repo_id == 'me/model'
hub.upload_folder(repo_id='me/model', folder_path='.', run_as_future=True).result()
hub.HfApi().upload_file(path_or_fileobj='last.pt', path_in_repo='a', repo_id='me/model').commit_url""",
}
STOPPED = {
    "s3": """import boto3
s3 = boto3.client('s3', 'r', endpoint_url=URL, aws_access_key_id='a', aws_secret_access_key='b')
s3.upload_file('last.pt', 'b', 'k')""",
    "aiohttp": """import aiohttp, asyncio
async def main(): await aiohttp.ClientSession().delete(URL + '/b/k')
asyncio.run(main())""",
}


@pytest.mark.parametrize("name", CARRY_ON | STOPPED)
def test_nothing_is_left_anywhere(tmp_path, python_with, name):
    heard = []

    class Server(BaseHTTPRequestHandler):
        def log_request(self, *_):
            heard.append(self.requestline)

    (home := tmp_path / "home").mkdir()
    (home / "last.pt").touch()
    before = snapshot(home)
    with HTTPServer(("127.0.0.1", 0), Server) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        env = {
            "HOME": str(home),
            "HF_ENDPOINT": url,
            "WANDB_BASE_URL": url,
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        env |= {"WANDB_ERROR_REPORTING": "false", "DO_NOT_TRACK": "true"}
        command = [python_with(PACKAGES), "-c", f"URL = {url!r}\n{(CARRY_ON | STOPPED)[name]}"]
        job = conducted(tmp_path / "case", command, 'start("main")', 1, cwd=str(home), env=env)
        record = run(job)
        server.shutdown()
    assert (record["status"] == "ok") if name in CARRY_ON else "--in-place" in record["reason"], explained(
        job
    )
    assert heard == [] and snapshot(home) == before
