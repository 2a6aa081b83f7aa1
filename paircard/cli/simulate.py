"""The command that serves a simulated engine: `simulate`."""

from typing import Any

import click

from paircard.cli.ending import SafeCommand
from paircard.cli.options import Finite


@click.command(cls=SafeCommand)
@click.option("--host", default="127.0.0.1")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, help="0 takes a free one.")
@click.option("--model", default="simulated")
@click.option("--ttft-ms", type=Finite(0), default=8.0)
@click.option("--step-ms", type=Finite(0), default=4.0, help="One decoding step of one request.")
@click.option("--batch-cost", type=Finite(0), default=0.005, help="Of each further token, in steps.")
@click.option(
    "--max-batch", type=click.IntRange(1), help="Further requests wait in its queue.  [default: no limit]"
)
@click.option("--draft-tokens", type=click.IntRange(0), default=0, help="0: no speculation.")
@click.option("--draft-cost", type=Finite(0), default=0.2, help="Of one draft token, in steps.")
@click.option("--acceptance", type=Finite(0, 1), default=0.8, help="Of each draft token in turn.")
@click.option(
    "--open-acceptance", type=Finite(0, 1), help="The same for one-line prompts, such as those of `long`."
)
@click.option("--prefill-ms", type=Finite(0), default=0.0, help="Added to a step in which requests join.")
@click.option("--prefill-token-ms", type=Finite(0), default=0.0, help="And for each word of their prompts.")
def simulate(host: str, port: int, **behaviour: Any) -> None:
    """Serve a SIMULATED engine with a real one's streams and counters."""
    from paircard_loadgen import InputError, run_async
    from paircard_servers import Behaviour, SimulatedEngine, Simulator, listen

    async def serve() -> None:
        try:
            server = await listen(Simulator(SimulatedEngine(Behaviour(**behaviour))).respond, host, port)
        except OSError as error:
            raise InputError(
                f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --port."
            ) from None
        click.echo(f"SIMULATED engine at http://{host}:{server.sockets[0].getsockname()[1]}")
        await server.serve_forever()

    run_async(serve())
