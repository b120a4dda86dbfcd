"""The two papers' tables, on the corpus.

    EIGENVOX_CORPUS=DIR python -m benchmarks.papers.tables [thesis] [atvs] [language]

Each row is a shipped recipe with a setting or two changed. Rows share every training step that they can, through the
cache of `eigenvox train`. The tests' telephone channels are simulated.
"""

from benchmarks.papers.language_table import iter_language_rows
from benchmarks.papers.speaker_tables import ATVS, THESIS, iter_speaker_rows
from benchmarks.support.cli import create_parser, print_table
from benchmarks.support.corpus import get_corpus_directory
from eigenvox.engine.runtime.cache import get_cache_directory
from eigenvox.trainer.workspace import open_workspace

TABLES = ["thesis", "atvs", "language"]


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("tables", nargs="*", default=TABLES, metavar="TABLE", help="Default: all three.")
    parser.add_argument("--workers", type=int, help="Default: one for each core.")
    arguments = parser.parse_args()
    if unknown := set(arguments.tables) - set(TABLES):
        parser.error(f"there is no table {min(unknown)}")
    corpus_directory = get_corpus_directory()
    cache_directory = get_cache_directory() / "training"
    with open_workspace(cache_directory, arguments.workers, quiet=True) as workspace:
        tables = {
            "thesis": iter_speaker_rows(workspace, corpus_directory, "hubeika-2008-small", THESIS),
            "atvs": iter_speaker_rows(workspace, corpus_directory, "atvs-2010", ATVS),
            "language": iter_language_rows(workspace, corpus_directory),
        }
        for name in arguments.tables:
            print_table(tables[name])


if __name__ == "__main__":
    main()
