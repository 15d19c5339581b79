from typing import Annotated

from ontogeny._cli import common
from ontogeny._cli.common import argument, option, run_command


def clone(
    data: Annotated[str, argument("DATA", "Text, token ids, an alignment, or a saved generator.")],
    order: Annotated[int | None, option("K", "How many tokens may act together.")] = None,
    task: Annotated[
        str | None, option("causal|masked", "Each token's context. [default: causal; masked for squared]")
    ] = None,
    generator: common.Generator = None,
    sequences: Annotated[int | None, option("N", "Rows to make. [default: 1000; fewer if masked]")] = None,
    save: Annotated[str | None, option("FILE", "Where the clones go. [default: inside --out]")] = None,
    length: Annotated[int | None, option("L", "Tokens in a row. [default: 64, or the rows' own]")] = None,
    fit_tokens: common.FitTokens = None,
    sampler: common.Sampler = None,
    sweeps: common.Sweeps = None,
    tokenizer: Annotated[str | None, option("PATH", "A folder, file or name. [default: characters]")] = None,
    text_column: common.TextColumn = None,
    trust_remote_code: common.TrustRemoteCode = False,
    out: common.Out = None,
    redact: common.Redact = False,
    seed: common.Seed = 0,
    as_json: common.Json = False,
    device: common.Device = None,
    workers: common.Workers = None,
    cluster: common.Cluster = None,
    cache: common.CacheFolder = None,
) -> None:
    """Make synthetic data with interactions up to one order, and none above.

    \b
    Examples:
      ontogeny clone story.txt --order 3 --save story-clones.txt
      ontogeny clone family.fasta --order 2 --sequences 5000 --out family
      ontogeny clone family/generator.safetensors --sequences 100 --seed 1
    """
    run_command("clone", "data", locals())
