"""Music and radio, which the home and the cabin share."""

from dataclasses import dataclass

from bothways.tools.home.values import Level, Output, spoken, stepped


@dataclass(kw_only=True)
class Media:
    music: str = "music"
    station: str | None = None
    playing: bool = False
    track: int = 1
    volume: int = 50

    def play_music(self, query: str | None = None) -> Output:
        """Play a song, artist or genre, or resume."""
        if query and query.strip():
            self.music, self.track = query.strip(), 1
        self.playing = True
        return {"playing": self.music}

    def pause_music(self) -> Output:
        """Pause the music."""
        self._require_music()
        self.playing = False
        return {"music": "paused"}

    def skip_song(self) -> Output:
        """Skip to the next song."""
        self._require_music()
        self.track += 1
        return {"song": "skipped"}

    def previous_song(self) -> Output:
        """Go back to the previous song."""
        self._require_music()
        if self.track == 1:
            return {"playing": "this song again"}
        self.track -= 1
        return {"playing": "the previous song"}

    def play_radio(self, station: str | None = None) -> Output:
        """Turn on the radio, or tune to a station."""
        self.station = (station or "").strip() or self.station
        self.music, self.track, self.playing = self.station or "the radio", 1, True
        return {"station": self.station} if self.station else {"radio": "on"}

    def get_song(self) -> Output:
        """What is playing now."""
        self._require_music()
        return spoken(playing=self.music, track=self.track if self.track > 1 else None)

    def set_volume(self, level: Level) -> Output:
        """Set the volume from 0 to 100, or step it."""
        self.volume = stepped("volume", level, self.volume, step=10, floor=0)
        return {"volume": self.volume}

    def _require_music(self) -> None:
        if not self.playing:
            raise ValueError("nothing is playing")
