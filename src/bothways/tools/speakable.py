"""A chat model's stream of text as words to say: without markdown, addresses, code blocks, emoji or thinking."""

import re

_HIDDEN = {"```": "```", "~~~": "~~~"} | {f"<{tag}>": f"</{tag}>" for tag in ("think", "thinking", "tool_call")}
_OPENS = re.compile("|".join(_HIDDEN))
_WORD = re.compile(r"\s*(\S+)(?:[^\S\n]*(\n)|[^\S\n]+(?=\S))")
_BULLET = re.compile(r"#{1,6}|[-*+•>|]")
_NUMBERED = re.compile(r"\d+[.)]")
_UNSPOKEN = re.compile(
    r"\]\(\S*\)"  # A link's target.
    r"|[(<]?(?:\b[a-z]+://|\bwww\.)\S*?(?=[.,;:!?]*$)"
    r"|<\|\w+\|>|</?[a-z]\w*/?>|\[\^\w+\]"
    r"|[-=_*]{3,}(?!\w)|:?-{3,}:?|\*\*+|~~|!?\[|[\]`|]|\\[()\[\]]"
    r"|[\u2300-\u23ff\u25a0-\u27bf\u2b00-\u2bff\U0001f000-\U0001faff\U000e0020-\U000e007f\u200d\u20e3\ufe0f]"
    r"|[\x00-\x1f\ud800-\udfff]"
)
_EMPHASIS = re.compile(r"(?<![^\W_])[*_]+|[*_]+(?![^\W_])")


class Speakable:
    """The words do not depend on where the stream was cut. Each but the first comes with a space before it."""

    def __init__(self) -> None:
        self.words = 0
        self._rest = ""
        self._hidden_until = ""
        self._line_start, self._listed, self._last = True, False, ""

    def push(self, text: str) -> str:
        self._rest += text
        said = ""
        while True:
            if self._hidden_until:
                _, closed, after = self._rest.partition(self._hidden_until)
                if not closed:
                    self._rest = self._rest[-len(self._hidden_until) :]
                    return said
                self._rest, self._hidden_until = after, ""
            if not (word := _WORD.match(self._rest)):
                return said
            if opens := _OPENS.search(self._rest, *word.span(1)):
                said += self._say(self._rest[word.start(1) : opens.start()], ends_line=True)
                self._rest, self._hidden_until = self._rest[opens.end() :], _HIDDEN[opens[0]]
            else:
                said += self._say(word[1], ends_line=bool(word[2]))
                self._rest = self._rest[word.end() :]

    def end(self) -> str:
        """The last word. More text may follow, as a new message."""
        said = self.push("\n")
        self._rest = self._hidden_until = ""
        return said

    def _say(self, word: str, ends_line: bool) -> str:
        bullet = self._line_start and bool(_BULLET.fullmatch(word))
        self._listed |= bullet or (self._line_start and bool(_NUMBERED.fullmatch(word)))
        if bullet:
            said = ""
        elif word == "|":
            said = "," if self._last.isalnum() and not ends_line else ""
        else:
            said = word if word == "*" else _EMPHASIS.sub("", _UNSPOKEN.sub("", word))
        if said.strip(".,;:!?"):
            said = " " * bool(self.words) + said
            self.words += 1
        elif not self.words:
            said = ""
        # A heading or an item of a list is a sentence of its own.
        if ends_line and self._listed and (said[-1:] or self._last) not in ".,;:!?":
            said += "."
        self._last = said[-1:] or self._last
        self._line_start, self._listed = ends_line or bullet, self._listed and not ends_line
        return said
