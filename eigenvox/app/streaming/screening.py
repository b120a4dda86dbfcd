"""The stream task that screens a call against a watchlist."""

from dataclasses import dataclass

from eigenvox.app.streaming.tasks import SpeakerTask
from eigenvox.app.watchlists.screening import WatchlistScreener
from eigenvox.engine.extractors.voiceprint import Voiceprint
from eigenvox.engine.speaker.results import WatchlistResult


@dataclass(frozen=True)
class ScreeningTask(SpeakerTask[WatchlistResult]):
    """Stops only at a high risk, because a member can take over a call that has been accepted."""

    screener: WatchlistScreener
    watchlist: str
    stream_id: str

    def compute_final_result(self, voiceprint: Voiceprint) -> WatchlistResult:
        return self.screener.screen(self.watchlist, voiceprint, self.stream_id)

    def compute_interim_result(self, voiceprint: Voiceprint) -> tuple[WatchlistResult, bool]:
        result = self.screener.screen(self.watchlist, voiceprint, self.stream_id, is_interim=True)
        return result, result.risk == "high"

    def is_negative(self, result: WatchlistResult) -> bool:
        return False
