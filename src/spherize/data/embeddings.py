"""One model's embeddings on disk, keyed on their files' content."""

import sqlite3
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from spherize.console import on_all_cores, progress_bar
from spherize.data.cache import REVISION, cache_folder, unwritable
from spherize.data.inputs import item_at
from spherize.data.readers import RGBD, PreprocessConfig, input_reader
from spherize.errors import InputError, naming
from spherize.grids.grid import Float32Array
from spherize.io.suffixes import GLTF_SUFFIXES

Embed = Callable[[list[Path]], Iterable[Float32Array | InputError]]
# A file can change again within its timestamp's resolution, so a newer one is hashed at every search.
SETTLED_SECONDS = 2
SAVED_AT_ONCE = 256
WAITED_SECONDS = 60  # for another search to finish writing
TABLES = ("digests", "vectors")


class Embeddings:
    """Hashing a folder takes seconds, so a digest is kept while its file's stamp stays the same."""

    def __init__(self, model_key: str, reading: PreprocessConfig) -> None:
        self.path = cache_folder() / "embeddings" / f"v{REVISION}-{model_key[:24]}" / "index.sqlite"
        self.reading, self.reader = reading, input_reader(reading)

    def of(self, files: Sequence[Path], embed: Embed) -> list[Float32Array | InputError]:
        """Each file's embedding or its error. Only content that is new reaches `embed`."""
        digests, vectors = self._stored()
        stamps = {file: _stamp(file) for file in files}
        names: dict[Path, str | InputError] = {f: digests[s] for f, s in stamps.items() if s in digests}
        unknown, settled = [file for file in files if file not in names], time.time() - SETTLED_SECONDS
        names.update(zip(unknown, on_all_cores(self._digest, unknown), strict=True))
        self._store(
            "digests", [(stamps[f], names[f]) for f in unknown if self._lasts(f, names[f], settled)]
        )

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
                self._store("vectors", list(made.items()))
                vectors |= made
        found = (names[file] for file in files)
        return [np.frombuffer(vectors[name], "<f4") if isinstance(name, str) else name for name in found]

    def _digest(self, file: Path) -> str:
        return self.reader.digest(item_at(file, self.reading))

    def _lasts(self, file: Path, digest: str | InputError, settled: float) -> bool:
        """Whether the file's stamp alone vouches for this digest."""
        if isinstance(digest, InputError) or file.suffix.lower() in GLTF_SUFFIXES:
            return False
        with naming(file):
            return self.reading.channels != RGBD and file.stat().st_ctime < settled

    def _stored(self) -> tuple[dict[str, str], dict[str, bytes]]:
        try:
            with closing(self._connection()) as database:
                digests, vectors = (dict(database.execute(f"SELECT * FROM {table}")) for table in TABLES)
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                raise unwritable(error) from error
            self.path.unlink(missing_ok=True)  # damaged, and all of it can be made again
            return {}, {}
        return digests, vectors

    def _store(self, table: str, rows: Sequence[tuple[object, object]]) -> None:
        if not rows:
            return
        try:
            with closing(self._connection()) as database, database:
                database.executemany(f"INSERT OR REPLACE INTO {table} VALUES (?, ?)", rows)
        except sqlite3.Error as error:
            raise unwritable(error) from error

    def _connection(self) -> sqlite3.Connection:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        database = sqlite3.connect(self.path, timeout=WAITED_SECONDS)
        for table in TABLES:
            database.execute(f"CREATE TABLE IF NOT EXISTS {table} (name TEXT PRIMARY KEY, value)")
        return database


def _stamp(file: Path) -> str:
    """It changes with any write, also one that puts the time of modification back."""
    try:
        status = file.stat()
    except OSError:  # reading it names the cause
        return ""
    return ascii(
        (file.name, status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    )
