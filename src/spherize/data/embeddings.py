"""One model's embeddings in the cache, keyed on their files' content."""

import hashlib
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
from msgspec import msgpack

from spherize.console import on_all_cores, progress_bar
from spherize.data.cache import Entries
from spherize.data.inputs import item_at
from spherize.data.readers import RGBD, PreprocessConfig, input_reader
from spherize.errors import InputError
from spherize.grids.grid import Float32Array
from spherize.io.suffixes import GLTF_SUFFIXES

Embed = Callable[[list[Path]], Iterable[Float32Array | InputError]]
# A file can change again within its timestamp's resolution, so a newer one is hashed at every search.
SETTLED_SECONDS = 2
SAVED_AT_ONCE = 256
MAX_ENTRIES = 64  # past this many, a search joins them


class Embeddings(Entries):
    """An entry holds many files' embeddings, since a search reads them all.

    Hashing a folder takes seconds, so entries also keep each file's digest by its stamp.
    """

    def __init__(self, model_key: str, reading: PreprocessConfig) -> None:
        super().__init__("embeddings", model_key)
        self.reading, self.reader = reading, input_reader(reading)

    def of(self, files: Sequence[Path], embed: Embed) -> list[Float32Array | InputError]:
        """Each file's embedding or its error. Only content that is new reaches `embed`."""
        digests, vectors = self._stored()
        settled, stamps = time.time() - SETTLED_SECONDS, {file: _stamp(file) for file in files}
        names: dict[Path, str | InputError] = {
            f: digests[s] for f, (s, _) in stamps.items() if s in digests
        }
        unknown = [file for file in files if file not in names]
        names.update(zip(unknown, on_all_cores(self._digest, unknown), strict=True))
        lasting = [file for file in unknown if stamps[file][1] < settled and self._stands_alone(file)]
        self._store({stamps[f][0]: name for f in lasting if isinstance(name := names[f], str)}, {})

        new = [file for file in files if isinstance(names[file], str) and names[file] not in vectors]
        with progress_bar(shown=bool(new)) as bar:
            for start in bar.track(range(0, len(new), SAVED_AT_ONCE), description="Embedding"):
                batch, made = new[start : start + SAVED_AT_ONCE], {}
                for file, vector in zip(batch, embed(batch), strict=True):
                    if isinstance(vector, InputError):
                        names[file] = vector
                    elif _stamp(file) != stamps[file]:
                        names[file] = InputError(f"{file}: changed while it was in use; search again")
                    else:
                        made[str(names[file])] = vector.astype("<f4").tobytes()
                self._store({}, made)
                vectors |= made
        found = (names[file] for file in files)
        return [np.frombuffer(vectors[name], "<f4") if isinstance(name, str) else name for name in found]

    def _digest(self, file: Path) -> str:
        return self.reader.digest(item_at(file, self.reading))

    def _stands_alone(self, file: Path) -> bool:
        """Whether no other file goes into its digest, so that its own stamp vouches for that."""
        return self.reading.channels != RGBD and file.suffix.lower() not in GLTF_SUFFIXES

    def _stored(self) -> tuple[dict[str, str], dict[str, bytes]]:
        digests: dict[str, str] = {}
        vectors: dict[str, bytes] = {}
        for name in (names := self.names()):
            if entry := self.read(name):  # what a damaged one held is made again
                more_digests, more_vectors = msgpack.decode(entry)
                digests |= more_digests
                vectors |= more_vectors
        if len(names) > MAX_ENTRIES:
            for name in set(names) - {self._store(digests, vectors)}:
                self.remove(name)
        return digests, vectors

    def _store(self, digests: dict[str, str], vectors: dict[str, bytes]) -> str | None:
        if not (digests or vectors):
            return None
        entry = msgpack.encode((digests, vectors))
        self.write(name := hashlib.sha256(entry).hexdigest(), entry)
        return name


def _stamp(file: Path) -> tuple[str, float]:
    """What any write changes, also one that puts the time of modification back; and when that was."""
    try:
        status = file.stat()
    except OSError:  # reading it names the cause
        return "", float("inf")
    marks = file.name, status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return ascii(marks), status.st_ctime
