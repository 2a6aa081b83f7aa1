"""`compare` with its flags as typed keywords. The command line and the API call it."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from paircard.comparison.answer import Comparison, compare
from paircard.comparison.data import encodable
from paircard.comparison.folder import comparison_files
from paircard.comparison.history.judging import compare_history
from paircard.comparison.reading import read_results
from paircard.comparison.report.document import comparison_document
from paircard.comparison.same_model import with_same_model
from paircard.evidence import HEADER, Folder, require_apart, write_folder
from paircard.plan import Limits, Pairs, flag_value, limits_in_ms
from paircard.report import chart_files
from paircard_loadgen import InputError

_DEFAULT_TOLERANCE = 0.05
_Prices = list[Annotated[float, Meta(ge=1e-9, le=1e12)]] | None
_Demand = Annotated[float, Meta(ge=1e-6, le=1e12)] | None
_Attainment = Annotated[float, Meta(gt=0, le=1)] | None


def compare_results(
    paths: Sequence[Path],
    *,
    out: Path | None = None,
    charts: Path | None = None,
    price: float | str | Iterable[float] | None = None,
    goodput: Pairs | None = None,
    attainment: float | None = None,
    demand: float | None = None,
    gpu_price: float | str | Iterable[float] | None = None,
    price_note: str | None = None,
    same_model: str | Iterable[str] | None = None,
    history: bool = False,
    fail_on_regression: bool = False,
    tolerance: float | str | None = None,
    rehearse: bool = False,
) -> tuple[Comparison, dict[str, bytes]]:
    """Writes the folders `out` and `charts` if given. Gives the comparison, and the charts by file name."""
    prices = flag_value("price", price, _Prices) or []
    gpu_prices = flag_value("gpu_price", gpu_price, _Prices) or []
    demand = flag_value("demand", demand, _Demand)
    limits_ms = limits_in_ms(goodput or [])
    attainment = flag_value("attainment", attainment, _Attainment)
    if not paths:
        raise InputError("There is nothing to compare. Name the reference, and then the other results.")
    if history:
        paths = [result for path in paths for result in _results_in(path)]
        flags = {
            "--price": prices,
            "--gpu-price": gpu_prices,
            "--demand": demand,
            "--goodput": limits_ms,
            "--price-note": price_note,
        }
        for flag in (flag for flag, value in flags.items() if value):
            raise InputError(f"{flag} is for results side by side. Leave it out, or leave out --history.")
    for flag, given in {"--price": prices, "--gpu-price": gpu_prices}.items():
        if len(given) not in (0, 1, len(paths)):
            raise InputError(
                f"{flag} has {len(given)} values for {len(paths)} results. Give one for all, or one for each."
            )
    if prices and gpu_prices:
        raise InputError("--price is a whole server's, and --gpu-price one GPU's. Give only one of them.")
    if not fail_on_regression and (tolerance is not None or rehearse):
        flag = "--rehearse" if tolerance is None else "--tolerance"
        raise InputError(f"{flag} is for the gate. Add --fail-on-regression.")
    if attainment and not limits_ms:
        raise InputError("--attainment needs limits. Add --goodput, as in ttft:200,tpot:20.")
    gate_tolerance = _share(tolerance) if fail_on_regression else None
    for flag, folder in {"--out": out, "--charts": charts}.items():
        if folder:
            require_apart(folder, flag, paths)

    limits = None
    if limits_ms:
        limits = Limits(**limits_ms, attainment=attainment or Limits().attainment, search="none")
        for problem in limits.problems():
            raise InputError(f"--attainment{problem.complaint}")
    results = read_results(paths, prices, limits, gpu_prices)
    if demand and not results[0].source.limits:
        raise InputError(
            "--demand needs limits, and the reference has none. Add --goodput, as in ttft:200,tpot:20."
        )
    if price_note and not any(result.price or result.gpu_price for result in results):
        raise InputError("--price-note describes prices, and there are none. Add --gpu-price or --price.")
    if same_model is not None:
        results = with_same_model(results, same_model)
    real = [result.name for result in results if not result.source.setup.simulated]
    if rehearse and real:
        raise InputError(f"--rehearse is for simulated results, and {real[0]} is real. Leave it out.")
    if history:
        comparison = compare_history(results, gate_tolerance, rehearse)
    else:
        comparison = compare(results, gate_tolerance, rehearse, demand or results[0].source.demand)
    if price_note:
        comparison = replace(comparison, price_note=encodable(str(price_note)))

    document = comparison_document(comparison, charts=bool(out or charts))
    pictures = chart_files(document.blocks) if charts else {}
    folders = {charts.resolve(): pictures} if charts else {}
    if out:
        folders[out.resolve()] = folders.get(out.resolve(), {}) | comparison_files(comparison, document)
    for folder in sorted(folders):  # If one lies in the other, the outer one comes first.
        write_folder(folder, folders[folder])
    return comparison, pictures


def _results_in(path: Path) -> list[Path]:
    """The results in a folder of results, or else the path itself."""
    inner = sorted(header.parent for header in path.glob(f"*/{HEADER}"))
    return inner if inner and not Folder(path).is_tuning and not (path / HEADER).exists() else [path]


def _share(tolerance: float | str | None) -> float:
    """It may be written as a percentage."""
    if tolerance is None:
        return _DEFAULT_TOLERANCE
    text = str(tolerance)
    number: float = flag_value("tolerance", text.removesuffix("%"), Annotated[float, Meta(ge=0)])
    share = number / 100 if text.endswith("%") else number
    if share >= 1:
        raise InputError(f"--tolerance: '{text}' is 100% or more. Write a share or a percentage: 0.05 or 5%.")
    return share
