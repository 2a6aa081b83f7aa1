"""Files of the Hugging Face hub's data sets, named as hf://datasets/OWNER/NAME[@REVISION]/FILE."""

import contextlib
import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import NamedTuple, Self
from urllib.parse import unquote

from paircard_loadgen import InputError
from paircard_workloads.files import limits

_ADDRESS = re.compile(
    r"""hf://datasets/ (?P<repository>\w[\w.-]*/[\w.-]+)
        (@ (?P<revision>refs/convert/\w+ | refs/pr/\d+ | [^/]+) )?
        / (?P<file>[^*?]*[^*?/])""",
    re.VERBOSE,
)
_COMMIT = re.compile("[0-9a-f]{40}")
# By the name of the client's error. Its transport's errors vary by version.
_CAUSES = {
    "GatedRepoError": "that data set is gated. Accept its terms on the hub, and set HF_TOKEN",
    "RepositoryNotFoundError": "the hub shows no such data set. Check its name, or HF_TOKEN",
    "RevisionNotFoundError": "that data set has no such revision. Correct it",
    "LocalEntryNotFoundError": "it is not in the hub's cache, and the hub gave no answer. Check the network",
    "EntryNotFoundError": "that data set has no such file. Give its whole path, as the hub lists it",
}


class HubFile(NamedTuple):
    repository: str
    revision: str | None
    file: str

    @classmethod
    def at(cls, address: str) -> Self:
        match = _ADDRESS.fullmatch(address)
        if not match or ".." in match["file"].split("/"):
            raise InputError(
                f"{address} does not name one file of a data set. Write hf://datasets/OWNER/NAME/FILE, "
                "perhaps with @REVISION after the name."
            )
        return cls(match["repository"], match["revision"], match["file"])

    def __str__(self) -> str:
        revision = f"@{self.revision}" if self.revision else ""
        return f"hf://datasets/{self.repository}{revision}/{self.file}"

    @property
    def is_pinned(self) -> bool:
        return bool(_COMMIT.fullmatch(self.revision or ""))

    def download(self, is_streamed: bool = True) -> Path:
        """Gives its path in the hub's cache. A file that `is_streamed` may have any size."""
        from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url

        revision = self.revision and unquote(self.revision).replace("~parquet", "refs/convert/parquet")
        size = 0
        if not is_streamed:
            with contextlib.suppress(
                Exception
            ):  # The download says what is wrong, or takes the cache's copy.
                url = hf_hub_url(self.repository, self.file, repo_type="dataset", revision=revision)
                size = get_hf_file_metadata(url).size or 0
        limits.check(size, limits.FILE_BYTES, "bytes", str(self))
        try:
            return Path(hf_hub_download(self.repository, self.file, repo_type="dataset", revision=revision))
        except Exception as error:
            kinds = [kind.__name__ for kind in type(error).__mro__]
            causes = (cause for kind, cause in _CAUSES.items() if kind in kinds)
            cause = next(
                causes, f"the download failed ({kinds[0]}). Check the network, HF_TOKEN and the disk"
            )
            raise InputError(f"{self}: {cause}.") from None


def is_on_hub(name: str | None) -> bool:
    return bool(name and name.startswith("hf://"))


def local_path(name: str, base: Path) -> Path:
    """`base` is the folder in which a relative path begins."""
    return HubFile.at(name).download() if is_on_hub(name) else base / Path(name).expanduser()


def pinned(name: str, earlier: Iterable[str], is_streamed: bool) -> str:
    """A file of the hub is fetched, and named with its commit. Any other name stays as it is.

    If it is among the `earlier` addresses, it keeps the commit that it had there, unless it states one.
    """
    if not is_on_hub(name):
        return name
    file = HubFile.at(name)
    if not file.is_pinned:
        others = map(HubFile.at, earlier)
        file = next((other for other in others if file._replace(revision=other.revision) == other), file)
    snapshot = file.download(is_streamed).parents[len(PurePosixPath(file.file).parts) - 1]
    return str(file._replace(revision=snapshot.name))
