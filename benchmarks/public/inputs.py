"""usage: inputs.py NAME    Writes generated data, or a tiny model's settings, into the current folder."""

import json
import pickle
import struct
import sys
from pathlib import Path

import numpy as np

RANDOM = np.random.default_rng(0)
WORDS = ["".join(RANDOM.choice(list("aeioubdklmnrst"), 5)) for _ in range(60)]


def write(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())


def pixels(*shape):
    return RANDOM.integers(256, size=shape, dtype=np.uint8)


def sentence(longest=12):
    return " ".join(RANDOM.choice(WORDS, RANDOM.integers(3, longest)))


def images():
    from PIL import Image

    for part, count in (("train", 96), ("validation", 16)):
        for number in range(count):
            path = Path(f"images/{part}/class{number % 4}/{number}.png")
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels(4, 4, 3)).resize((32, 32)).save(path)


def cifar():
    for name in [f"data_batch_{number}" for number in range(1, 6)] + ["test_batch"]:
        batch = {"data": pixels(16, 3072), "labels": RANDOM.integers(10, size=16).tolist()}
        write(f"cifar/cifar-10-batches-py/{name}", pickle.dumps(batch))
    write("cifar/cifar-10-batches-py/batches.meta", pickle.dumps({"label_names": list("0123456789")}))


def write_mnist(folder, rows):
    for part, count in (("train", rows), ("t10k", 32)):
        header = struct.pack(">4i", 2051, count, 28, 28)
        write(f"{folder}/MNIST/raw/{part}-images-idx3-ubyte", header + pixels(count, 784).tobytes())
        labels = struct.pack(">2i", 2049, count) + (pixels(count) % 10).tobytes()
        write(f"{folder}/MNIST/raw/{part}-labels-idx1-ubyte", labels)


def mnist():
    """Lightning's example splits exactly 60,000 rows. It would download a second copy into data/."""
    write_mnist("examples/Datasets", 60_000)
    write_mnist("data", 1)


def small_mnist():
    write_mnist("Datasets", 96)


def unet():
    images()
    blocks = {"down_block_types": ["DownBlock2D"] * 2, "up_block_types": ["UpBlock2D"] * 2}
    shape = {"sample_size": 8, "block_out_channels": [8, 16], "layers_per_block": 1, "norm_num_groups": 4}
    write("unet/config.json", json.dumps(blocks | shape))


def clip():
    images()
    rows = [f"{path}\t{sentence()}\n" for path in sorted(Path("images/train").rglob("*.png"))]
    write("captions.tsv", "".join(["filepath\ttitle\n", *rows]))
    vision = {"image_size": 32, "patch_size": 16, "layers": 1, "width": 16, "head_width": 8}
    text = {"context_length": 32, "vocab_size": 49408, "layers": 1, "width": 8, "heads": 2}
    model = {"embed_dim": 16, "vision_cfg": vision, "text_cfg": text}
    write("clip/open_clip_config.json", json.dumps({"model_cfg": model}))


def tokens():
    for part in ("train", "val"):
        write(f"data/noise/{part}.bin", RANDOM.integers(64, size=100_000, dtype=np.uint16).tobytes())
    write("data/noise/meta.pkl", pickle.dumps({"vocab_size": 64}))


def documents():
    import pyarrow
    import pyarrow.parquet

    Path("base_data_climbmix").mkdir()
    for number in range(2):
        table = pyarrow.table({"text": [sentence(30) for _ in range(4096)]})
        pyarrow.parquet.write_table(table, f"base_data_climbmix/{number}.parquet", row_group_size=256)


def language_models():
    import tokenizers
    import transformers

    special = {"pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}
    vocabulary = {word: index for index, word in enumerate([*special.values(), *WORDS])}
    splitter = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "<unk>"))
    splitter.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=splitter, **special)
    shape = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    shape |= {"vocab_size": len(vocabulary), "max_position_embeddings": 64}
    transformers.set_seed(0)
    models = {
        "llama": transformers.LlamaForCausalLM(transformers.LlamaConfig(**shape)),
        "bert": transformers.BertModel(transformers.BertConfig(**shape)),
    }
    for name, model in models.items():
        model.save_pretrained(name)
        tokenizer.save_pretrained(name)
    for name, columns in (("texts", ["text"]), ("preferences", ["prompt", "chosen", "rejected"])):
        rows = [{column: f" {sentence()}" for column in columns} for _ in range(96)]
        write(f"{name}/train.jsonl", "\n".join(map(json.dumps, rows)))
    write(
        "pairs.json", json.dumps({side: [sentence() for _ in range(96)] for side in ("anchor", "positive")})
    )


if __name__ == "__main__":
    globals()[sys.argv[1]]()
