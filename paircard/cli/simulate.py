"""The command that serves a simulated engine: `simulate`."""

from typing import Any

import click

from paircard.cli.ending import SafeCommand
from paircard.cli.options import Finite


@click.command(cls=SafeCommand)
@click.option("--host", default="127.0.0.1", help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, help="The port; 0 takes a free one.")
@click.option("--model", default="simulated", help="The name to serve.")
@click.option("--ttft-ms", type=Finite(0), default=8.0, help="The time to the first token.")
@click.option("--step-ms", type=Finite(0), default=4.0, help="The time of one request's decoding step.")
@click.option(
    "--batch-cost", type=Finite(0), default=0.005, help="The cost of each further token in a batch, in steps."
)
@click.option(
    "--max-batch",
    type=click.IntRange(1),
    help="Requests beyond this many wait in a queue.  [default: no limit]",
)
@click.option(
    "--draft-tokens", type=click.IntRange(0), default=0, help="The draft's length; 0 is no speculation."
)
@click.option("--draft-cost", type=Finite(0), default=0.2, help="The cost of one draft token, in steps.")
@click.option(
    "--acceptance", type=Finite(0, 1), default=0.8, help="The chance that each draft token is accepted."
)
@click.option(
    "--open-acceptance",
    type=Finite(0, 1),
    help="The acceptance for one-line prompts, such as those of `long`.",
)
@click.option(
    "--prefill-ms", type=Finite(0), default=0.0, help="Time added to a step in which requests join."
)
@click.option(
    "--prefill-token-ms", type=Finite(0), default=0.0, help="Time added for each word of a joining prompt."
)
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
