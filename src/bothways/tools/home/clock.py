"""The time, and what falls due: the timer, the alarm and reminders."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal

from bothways.tools.home.values import Output, counted, listed, spoken, within

Period = Literal["am", "pm"]

MAX_REMINDERS = 30
WAKING_HOURS = range(5, 12)
"""An alarm for one of these is for the morning, unless it is said not to be."""


@dataclass(frozen=True)
class Reminder:
    task: str
    due: datetime | None


@dataclass
class Clocked:
    now: Callable[[], datetime]


@dataclass(kw_only=True)
class Clock(Clocked):
    timer_end: datetime | None = None
    alarm: datetime | None = None
    reminders: list[Reminder] = field(default_factory=list)

    def set_timer(self, hours: int | None = None, minutes: int | None = None, seconds: int | None = None) -> Output:
        """Start the timer, replacing any that is running."""
        parts = hours or 0, minutes or 0, seconds or 0
        total = parts[0] * 3600 + parts[1] * 60 + parts[2]
        if min(parts) < 0 or not 0 < total <= 24 * 3600:
            raise ValueError("that time is out of range")
        self.timer_end = self.now() + timedelta(seconds=total)
        return {"timer": _duration(*parts)}

    def cancel_timer(self) -> Output:
        """Cancel the timer."""
        self.get_timer()
        self.timer_end = None
        return {"timer": "canceled"}

    def get_timer(self) -> Output:
        """The time left on the timer."""
        if not (left := self._seconds_left()):
            raise ValueError("no timer is running")
        hours, minutes, seconds = left // 3600, left // 60 % 60, left % 60
        return {"left": _duration(hours, minutes, 0 if hours else seconds)}

    def set_alarm(self, hour: int, minute: int | None = None, period: Period | None = None) -> Output:
        """Set the alarm for a time of day, replacing any that is set."""
        self.alarm = self._next(hour, minute or 0, period or ("am" if hour in WAKING_HOURS else None))
        return {"alarm": clock_time(self.alarm)}

    def cancel_alarm(self) -> Output:
        """Cancel the alarm."""
        if not self.alarm:
            raise ValueError("no alarm is set")
        self.alarm = None
        return {"alarm": "canceled"}

    def set_reminder(
        self,
        task: str,
        hour: int | None = None,
        minute: int | None = None,
        period: Period | None = None,
        in_minutes: int | None = None,
    ) -> Output:
        """Keep a reminder, and say it at a time of day or after a wait."""
        if not (task := task.strip()):
            raise ValueError("there is nothing to remind you of")
        if len(self.reminders) >= MAX_REMINDERS:
            raise ValueError("there are too many reminders")
        due = None
        if hour is not None:
            due = self._next(hour, minute or 0, period)
        elif in_minutes is not None:
            due = self.now() + timedelta(minutes=within("time", in_minutes, 24 * 60))
        self.reminders.append(Reminder(task, due))
        return spoken(reminder="set" if due else "saved", time=due and clock_time(due))

    def get_time(self) -> Output:
        """The time now."""
        return {"time": clock_time(self.now())}

    def get_date(self) -> Output:
        """Today's date."""
        now = self.now()
        suffix = "th" if 11 <= now.day <= 13 else {1: "st", 2: "nd", 3: "rd"}.get(now.day % 10, "th")
        return {"date": f"{now:%A, %B} {now.day}{suffix}"}

    def _seconds_left(self) -> int:
        return max(0, math.ceil((self.timer_end - self.now()).total_seconds())) if self.timer_end else 0

    def _next(self, hour: int, minute: int, period: Period | None) -> datetime:
        """The next moment at which a clock shows this time."""
        now = self.now()
        moment = now.replace(hour=within("time", hour, 23), minute=within("time", minute, 59), second=0, microsecond=0)
        twelve_hour = 1 <= hour <= 12
        if twelve_hour:
            moment = moment.replace(hour=hour % 12 + 12 * (period == "pm"))
        while moment <= now:
            moment += timedelta(hours=12 if twelve_hour and not period else 24)
        return moment

    def _due(self) -> str | None:
        if self.timer_end and not self._seconds_left():
            self.timer_end = None
            return "Your timer is done."
        if self.alarm and self.alarm <= self.now():
            self.alarm = None
            return f"This is your alarm. It's {clock_time(self.now())}."
        for reminder in self.reminders:
            if reminder.due and reminder.due <= self.now():
                self.reminders.remove(reminder)
                return f"Here's your reminder: {reminder.task}."
        return None


def clock_time(moment: datetime) -> str:
    minutes = f":{moment:%M}" if moment.minute else ""
    return f"{moment.hour % 12 or 12}{minutes} {'AM' if moment.hour < 12 else 'PM'}"


def _duration(hours: int, minutes: int, seconds: int) -> str:
    parts = (hours, "hour"), (minutes, "minute"), (seconds, "second")
    return listed([counted(count, unit) for count, unit in parts if count])
