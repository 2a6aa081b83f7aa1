"""Results in the order of their dates: the last one against all that were measured like it."""

import dataclasses
import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from msgspec.structs import replace

from paircard.comparison.answer import Comparison
from paircard.comparison.data import SHOWN_ARMS, Contender, Mark, MeasuredCell, with_arm
from paircard.comparison.history.moves import FEWEST_ALONE, Fit, clearest_rise, dated_together
from paircard.comparison.history.sentences import history_answer
from paircard.comparison.history.series import History, Track
from paircard.comparison.matching import CellMatch, cell_matches
from paircard.comparison.names import changes_between, unique
from paircard.comparison.ratios import Row, compared, rows_of
from paircard.comparison.regression.gate import (
    Objection,
    RegressionGate,
    Shift,
    failure_objections,
    missing_cells,
    reply_objections,
    unjudged_acceptance,
)
from paircard.comparison.regression.replies import ReplyCheck, reply_checks
from paircard.comparison.regression.watched import DRAFT_ACCEPTANCE, MEAN_TPOT, WATCHED, Watched
from paircard.verdict import ALPHA
from paircard_loadgen import InputError


class _Past(NamedTuple):
    """A cell of the last result, and the sound cells that were measured like it, by their results' places."""

    last: MeasuredCell
    earlier: dict[int, MeasuredCell]
    # Whether an earlier result has that load at all.
    is_matched: bool

    @property
    def name(self) -> str:
        return with_arm(self.last.load, self.last.arm)

    def tracks(self, last_place: int) -> list[Track]:
        cells = self.earlier | {last_place: self.last}
        tracks = [] if self.last.doubts else [Track.of(watched, cells) for watched in WATCHED]
        return [track for track in tracks if track]


class _Fitted(NamedTuple):
    track: Track
    fit: Fit


def compare_history(
    results: Sequence[Contender], tolerance: float | None = None, rehearsal: bool = False
) -> Comparison:
    """With a tolerance, the gate is judged."""
    entries = _in_order(results)
    *earlier, last = entries
    pasts, left_out = _pasts(entries)
    tracks = [past.tracks(len(earlier)) for past in pasts]
    # Bonferroni's correction, over every series and each cell's failures.
    alpha = ALPHA / max(1, sum(map(len, tracks)) + len(pasts))
    fitted = _fitted(tracks, alpha)
    used = sorted({place for past in pasts for place in past.earlier})
    changes = {
        place: changes_between(entries[before].source, entries[place].source)
        for before, place in zip(used, [*used[1:], len(earlier)], strict=False)
    }
    history = History(
        series=[track.series(fit) for of_cell in fitted for track, fit in of_cell],
        left_out=left_out,
        changes=[changes.get(place, []) for place in range(len(entries))],
    )
    alike = [entries[place] for place in used]
    replies = _replies(alike, last)
    gate = None
    if tolerance is not None:
        objections = list(_objections_to_result(alike, last, replies, rehearsal))
        if rehearsal or not last.source.setup.simulated:
            for past, of_cell in zip(pasts, fitted, strict=True):
                in_cell = _objections_to_cell(past, of_cell, entries, tolerance, alpha)
                objections += [
                    objection.placed(last.name, past.name, name_result=False) for objection in in_cell
                ]
        judged = {track.watched for of_cell in tracks for track in of_cell}
        gate = RegressionGate.of(objections, tolerance, judged)
    all_compared = [compared(last, entry) for entry in entries]
    return Comparison(
        results=all_compared,
        rows=_rows(entries, alike),
        gate=gate,
        answer=list(history_answer(history, all_compared)),
        replies=replies,
        history=history,
    )


def _fitted(tracks: Sequence[Sequence[Track]], alpha: float) -> list[list[_Fitted]]:
    by_places: dict[tuple[int, ...], list[Track]] = {}
    for track in itertools.chain(*tracks):
        by_places.setdefault(tuple(track.cells), []).append(track)
    fits = {
        track: track.borne_out(fit)
        for group in by_places.values()
        for track, fit in zip(group, dated_together([track.fit(alpha) for track in group]), strict=True)
    }
    return [[_Fitted(track, fits[track]) for track in of_cell] for of_cell in tracks]


def _date(entry: Contender) -> datetime:
    """Another program's file may name no time zone, and is then taken to be in UTC."""
    try:
        date = datetime.fromisoformat(entry.source.setup.created or "")
        return date.astimezone(UTC) if date.tzinfo else date.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise InputError(
            f"{entry.file} has no date that paircard reads, so it has no place in a history. Leave it out, "
            "or leave out --history."
        ) from None


def _in_order(results: Sequence[Contender]) -> list[Contender]:
    """Those of one second keep the order given. Each is named by its label, if no other has that."""
    labels = Counter(entry.source.setup.label for entry in results)
    entries = sorted(results, key=_date)
    names = [
        label if (label := entry.source.setup.label) and labels[label] == 1 else entry.file
        for entry in entries
    ]
    return [_named_and_dated(entry, name) for entry, name in zip(entries, unique(names), strict=True)]


def _named_and_dated(entry: Contender, name: str) -> Contender:
    setup = replace(entry.source.setup, created=_date(entry).isoformat(timespec="seconds"))
    return replace(entry, name=name, source=dataclasses.replace(entry.source, setup=setup))


def _pasts(entries: Sequence[Contender]) -> tuple[list[_Past], list[list[str]]]:
    """Also gives, for each result, why some of it is in none of them."""
    *earlier, last = entries
    cells = [cell for cell in last.source.cells if cell.arm in SHOWN_ARMS]
    sound: dict[int, dict[int, MeasuredCell]] = {id(cell): {} for cell in cells}
    matched = set()
    left_out = []
    for place, entry in enumerate(earlier):
        matches = [match for match in cell_matches(entry.source, last.source) if match.gated]
        whole = _unlike(entry, entries[place + 1 :]) or (
            None if matches else "no load in common with the last"
        )
        loads_by_reason: dict[str, list[str]] = {}
        for match in [] if whole else matches:
            matched.add(id(match.other))
            if reason := _unfit(match):
                loads_by_reason.setdefault(reason, []).append(match.reference.load)
            else:
                sound[id(match.other)][place] = match.reference
        reasons = [
            reason if len(loads) == len(matches) else f"{reason} ({', '.join(dict.fromkeys(loads))})"
            for reason, loads in loads_by_reason.items()
        ]
        left_out.append([whole] if whole else reasons)
    left_out.append(
        list(dict.fromkeys(f"{', '.join(cell.doubts)} ({cell.load})" for cell in cells if cell.doubts))
    )
    return [_Past(cell, sound[id(cell)], id(cell) in matched) for cell in cells], left_out


def _unlike(entry: Contender, later: Sequence[Contender]) -> str | None:
    """Why no part of it belongs in the history."""
    setup = entry.source.setup
    for other in later:
        if setup.evidence_sha256 and setup.evidence_sha256 == other.source.setup.evidence_sha256:
            return f"the same measurement as {other.name}"
    if setup.simulated != later[-1].source.setup.simulated:
        return "SIMULATED, and the last is real" if setup.simulated else "real, and the last is SIMULATED"
    return None


def _unfit(match: CellMatch) -> str | None:
    if differences := match.differences:
        return f"NOT comparable with the last, in {' and '.join(differences)}"
    return ", ".join(match.reference.doubts) or None


def _replies(alike: Sequence[Contender], last: Contender) -> list[ReplyCheck]:
    """They are held against the oldest, since garbage would agree with the garbage of the day before."""
    with_replies = [entry for entry in alike if any(cell.replies for cell in entry.source.cells)]
    return [
        replace(check, against=oldest.name)
        for oldest in (with_replies or alike)[:1]
        for check in reply_checks([oldest, last])
    ]


def _rows(entries: Sequence[Contender], alike: Sequence[Contender]) -> list[Row]:
    """Only the last result's have ratios, which are to the latest one that is like it."""
    *earlier, last = entries
    of_last = [row for row in rows_of([*alike[-1:], last]) if row.result == last.name]
    return [*(row for entry in earlier for row in rows_of([entry])), *of_last]


def _objections_to_result(
    alike: Sequence[Contender], last: Contender, replies: Sequence[ReplyCheck], rehearsal: bool
) -> Iterator[Objection]:
    if last.source.setup.simulated and not rehearsal:
        yield Objection("obstacle", f"{last.name} is {Mark.SIMULATED}.")
    elif not alike:
        yield Objection("obstacle", f"No earlier result can be held against {last.name}.")
    else:
        yield from missing_cells([alike[-1], last])
        yield from (objection for check in replies for objection in reply_objections(check))


def _objections_to_cell(
    past: _Past, fitted: Sequence[_Fitted], entries: Sequence[Contender], tolerance: float, alpha: float
) -> Iterator[Objection]:
    if not past.earlier:
        if past.is_matched:
            yield Objection("obstacle", "every earlier result is left out")
        return
    if past.last.doubts == [Mark.OVERLOADED]:
        yield Objection("regression", "its queue kept growing, at a rate that earlier results hold")
        return
    if past.last.doubts:
        yield Objection("obstacle", ", ".join(past.last.doubts))
        return
    cells = past.earlier.values()
    errors = sum((Counter(cell.errors) for cell in cells), Counter[str]())
    pooled = dataclasses.replace(past.last, requests=sum(cell.requests for cell in cells), errors=errors)
    yield from failure_objections(CellMatch(pooled, past.last), alpha, "the earlier results")
    bounded = [each for each in fitted if each.fit.scatter.expected or len(each.track.cells) >= FEWEST_ALONE]
    known = {each.track.watched for each in bounded}
    if lacking := [watched.name for watched in WATCHED if watched.is_required and watched not in known]:
        yield Objection("obstacle", f"too few results or requests to tell the noise of {', '.join(lacking)}")
    latest = past.earlier[max(past.earlier)]
    if latest.figures.get(DRAFT_ACCEPTANCE.key) and DRAFT_ACCEPTANCE not in known:
        yield unjudged_acceptance(CellMatch(latest, past.last))
    ratios: dict[Objection, dict[Watched, float]] = {}
    for each in bounded:
        if worse := _worsening(each, tolerance):
            level = f"the level up to {entries[worse.since].name}" if worse.is_clear else "the earlier level"
            opening = Objection("regression" if worse.is_clear else "doubt", f"against {level}")
            ratios.setdefault(opening, {})[each.track.watched] = worse.ratio
    for opening, figures in ratios.items():
        listed = ", ".join(f"{watched.name} is {ratio:.2f}x" for watched, ratio in figures.items())
        shifts = tuple(Shift(watched.key, ratio) for watched, ratio in figures.items())
        yield Objection(opening.kind, f"{opening.text}, {listed}", shifts)


class _Worsening(NamedTuple):
    # The last value over the level at the result in that place.
    ratio: float
    since: int
    is_clear: bool


def _worsening(fitted: _Fitted, tolerance: float) -> _Worsening | None:
    """The last value must be beyond the tolerance itself, so that a mended server passes at once."""
    track, fit = fitted
    watched = track.watched
    places = list(track.cells)
    rise = clearest_rise(fit)
    since = rise.since if rise else len(places) - 2
    # Where nothing has moved, the last value has a weight in the level, which is taken out.
    level = fit.levels[since] if fit.terms else fit.values[:-1].mean()
    ratio = math.exp(watched.sign * (fit.values[-1] - level))
    last = track.cells[places[-1]]
    is_paid_for = watched is DRAFT_ACCEPTANCE and last.is_better_than(
        track.cells[places[since]], MEAN_TPOT, tolerance
    )
    if watched.worse_by(ratio) <= tolerance or is_paid_for:
        return None
    is_clear = rise is not None and watched.worse_by(math.exp(watched.sign * rise.size)) > tolerance
    # Among so many figures, some tail is always beyond the tolerance by chance.
    is_worth_telling = is_clear or watched.is_required or fit.values[-1] - level > fit.margin / 2
    return _Worsening(ratio, places[since], is_clear) if is_worth_telling else None
