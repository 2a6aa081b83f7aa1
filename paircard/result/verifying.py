"""`verify`: a folder's hashes, and for today's method every key that was saved, computed again."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from paircard.evidence import HEADER, LAST_RELEASES, METHOD, PLAN, DamagedError, Finding, Folder
from paircard.plan import PairStudy, Plan, parse_tables, with_sweep_spelt_out
from paircard.result.analysis import Analysis, Derived
from paircard.result.differences import as_json, json_differences
from paircard.result.sealing import IMPOSSIBLE_VALUE_ERRORS, open_sealed, unusable

# These keys hold sentences that are made from facts, so a later release may word them otherwise.
_SENTENCES = {"failure", "message", "remedy", "advice"}


class Verification(NamedTuple):
    # There is no result if there are faults.
    result: Derived | None
    faults: list[str]
    # What was not proven, in a folder that has no fault.
    remarks: list[str]


def verify(folder: Folder, kind: type[Derived]) -> Verification:
    saved, faults = open_sealed(folder, kind)
    if saved is None:
        return Verification(None, faults, [])
    remarks = []
    try:
        for inner in kind.inner_results(folder):
            faults += [f"{inner.path.name}: {fault}" for fault in verify(inner, Analysis).faults]
        faults += _plan_faults(folder)
        if saved.method == METHOD:
            for name, computed in kind.of(folder).files().items():
                changed_facts, differs = _compare_with_saved(folder, name, computed)
                faults += [f"{name} differs from what the records give: {fact}." for fact in changed_facts]
                if differs:
                    remarks.append(
                        f"But the sentences in {name} are not this version's. Only its facts were verified."
                    )
        else:
            remarks.append(
                f"Only its hashes were checked. It was not recomputed, since it is of method {saved.method}: "
                f"{LAST_RELEASES.get(saved.method, 'the release that wrote it')} can do that."
            )
        if not faults:
            remarks += _stale_renderings(folder, saved)
    except DamagedError as error:
        faults.append(str(error))
    except IMPOSSIBLE_VALUE_ERRORS as error:
        raise unusable(folder, error) from None
    return Verification(None, faults, []) if faults else Verification(saved, [], remarks)


def _compare_with_saved(folder: Folder, name: str, computed: msgspec.Struct) -> tuple[list[str], bool]:
    """The facts in which the file differs from what was computed, and whether it differs at all."""
    written = folder.json(name, dict[str, Any])
    written.pop("format", None)
    expected = as_json(_keys_saved(computed, written))
    changed_facts = list(json_differences(written, expected, skip=lambda key, _: key in _SENTENCES))
    return changed_facts, any(json_differences(written, expected))


def _keys_saved(computed: Any, written: Any) -> Any:
    """The computed value, less the optional fields that its types have gained since the file was written."""
    if isinstance(computed, Finding) and isinstance(written, dict):
        computed = msgspec.structs.replace(computed, facts=_facts_saved(computed.facts, written.get("facts")))
    if isinstance(computed, msgspec.Struct) and isinstance(written, dict):
        config = computed.__struct_config__
        tag = {config.tag_field: config.tag} if config.tag_field else {}
        return tag | {
            field.encode_name: _keys_saved(getattr(computed, field.name), written.get(field.encode_name))
            for field in msgspec.structs.fields(computed)
            if field.required or field.encode_name in written
        }
    if isinstance(computed, dict) and isinstance(written, dict):
        return {key: _keys_saved(member, written.get(str(key))) for key, member in computed.items()}
    if isinstance(computed, list | tuple) and isinstance(written, list) and len(computed) == len(written):
        return list(map(_keys_saved, computed, written))
    return computed


def _facts_saved(computed: Any, written: Any) -> Any:
    """A finding's facts, less those that it has gained since the file was written."""
    if isinstance(computed, dict) and isinstance(written, dict):
        return {key: _facts_saved(computed[key], written[key]) for key in computed if key in written}
    if isinstance(computed, list) and isinstance(written, list) and len(computed) == len(written):
        return list(map(_facts_saved, computed, written))
    return computed


def _plan_faults(folder: Folder) -> Iterator[str]:
    """Whatever the plan's file states must stand in the saved study too."""
    study = None if folder.is_tuning else folder.header().pair
    if study is None:
        return
    written = with_sweep_spelt_out(parse_tables(folder.read(PLAN)))
    planned = msgspec.convert(written, Plan).study()
    changes = list(json_differences(as_json(_set_up(planned)), as_json(_set_up(study))))
    for workload in written.get("workload", []):
        workload.pop("requests", None)  # It is saved as the count for each concurrency.
    saved = as_json(study.traffic) | {"criteria": as_json(study.criteria)}
    stated = {table: written[table] for table in saved if table in written}
    changes += json_differences(stated, saved, skip=lambda _, is_stated: not is_stated)
    for change in changes:
        yield f"{PLAN} and {HEADER} disagree: {change}."


def _set_up(study: PairStudy) -> dict[str, Any]:
    return {"arms": study.arms, "placement": study.placement, "startup_timeout": study.startup_timeout}


def _stale_renderings(folder: Folder, result: Derived) -> Iterator[str]:
    for name, data in result.renderings().items():
        if folder.has(name) and folder.read(name) != data:
            yield f"But {name} is not what this version renders from it. `paircard report` renews it."
