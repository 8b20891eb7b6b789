import json
from datetime import datetime, timedelta
from enum import Enum
from typing import Literal

import pytest

from bothways.tools.home import Home
from bothways.tools.tool import MAX_FILE_BYTES, Tool, call_text, load_tools, parse_tools, tool

WEATHER = {
    "name": "get_weather",
    "description": "Current weather for a city. Refreshed every hour.",
    "parameters": {
        "type": "object",
        "properties": {"city": {"type": "string"}, "unit": {"enum": ["celsius", "fahrenheit"]}},
        "required": ["city"],
    },
}


def taking(schema):
    return [{"name": "f", "parameters": {"type": "object", "properties": {"x": schema}}}]


def test_signature_is_one_compact_line():
    assert (
        parse_tools([WEATHER])[0].signature == "get_weather(city, unit?: celsius|fahrenheit) Current weather for a city"
    )
    long = Tool("f", "word\n" * 50, taking({"enum": list("abcdefgh")})[0]["parameters"])
    assert long.signature == "f(x?: a|b|c|d|e|f|...)" + " word" * 12


def test_call_text_is_compact_and_keeps_accents():
    assert call_text("f", {"city": "Zürich", "n": 2}) == '{"function":"f","arguments":{"city":"Zürich","n":2}}'


def test_a_typed_function_becomes_a_tool_and_stays_callable():
    class Size(Enum):
        SMALL = "small"
        LARGE = "large"

    @tool
    def order(size: Size, count: int = 1, hot: bool | None = None):
        """Order soup."""
        return f"{count} {size.value}"

    assert order.signature == "order(size: small|large, count?: int, hot?: bool) Order soup"
    assert order.run({"size": "large", "count": 2}) == "2 large"
    assert order(Size.SMALL) == "1 small"
    assert not order.confirm
    with pytest.raises(ValueError, match="size: 'huge' is not one of"):
        order.run({"size": "huge"})


def test_an_async_tool_runs_and_can_need_confirmation():
    opened = []

    @tool(confirm=True)
    async def unlock(door: Literal["front", "back"]):
        opened.append(door)

    assert unlock.confirm
    assert unlock.run({"door": "back"}) == {"ok": True}
    assert opened == ["back"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_load_flat_or_nested_in_any_encoding(tmp_path, encoding):
    path = tmp_path / "tools.json"
    entries = [{"type": "function", "function": WEATHER, "result": {"sky": "clear"}}, {"name": "ping", "confirm": True}]
    path.write_text(json.dumps(entries), encoding=encoding)
    weather, ping = load_tools(path)
    assert (weather.run({"city": "oslo"}), weather.confirm) == ({"sky": "clear"}, False)
    assert (ping.run({}), ping.confirm) == ({"ok": True}, True)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        (WEATHER, "expected a JSON list"),
        ([WEATHER, 3], "tool 2: must be an object"),
        ([{"description": "x"}], "tool 1: name"),
        ([{"name": "two words"}], "tool 'two words': name"),
        ([WEATHER, WEATHER], "tool 'get_weather': name: used again by tool 2"),
        ([{"name": "f", "confirm": "yes"}], "tool 'f': confirm"),
        ([{"name": "f", "input_schema": {}}], "tool 'f': input_schema"),
        ([{"name": "f", "parameters": {"type": "array"}}], "tool 'f': parameters: must be"),
        (taking({"type": "text"}), "tool 'f': parameters.properties.x.type"),
        (taking({"$ref": "other.json"}), "tool 'f': parameters.properties.x: only local references"),
        (taking({"$ref": "#/$defs/gone"}), "tool 'f': parameters.properties.x: the reference"),
        (taking({"not": {"type": "string"}}), "tool 'f': parameters.properties.x: unsupported schema"),
        (taking(json.loads('{"items":' * 40 + "{}" + "}" * 40)), "nested more than 32 deep"),
        ([{"name": f"f{index}"} for index in range(1001)], "at most 1000"),
    ],
)
def test_bad_tools_are_refused_in_one_line(entries, message):
    with pytest.raises(ValueError) as refusal:
        parse_tools(entries)
    assert message in str(refusal.value)
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize(
    ("data", "message"),
    [(b"[{", "not valid JSON"), (b"[\xff]", "not valid JSON"), (b"[" * 100_000, "nested too deeply"), (None, "larger")],
    ids=["cut off", "not text", "deep", "large"],
)
def test_bad_files_are_refused_by_name(tmp_path, data, message):
    path = tmp_path / "tools.json"
    path.write_bytes(data or b" " * (MAX_FILE_BYTES + 1))
    with pytest.raises(ValueError, match=rf"tools\.json: {message}"):
        load_tools(path)


class House:
    def __init__(self):
        self.now = datetime(2026, 3, 2, 15, 5)
        self.home = Home(lambda: self.now)
        self.tools = {found.name: found for found in self.home.tools()}

    def __call__(self, name, **arguments):
        return self.tools[name].run(arguments)


@pytest.fixture
def house():
    return House()


def flat(state, prefix=""):
    if not isinstance(state, dict):
        return {prefix[1:]: state}
    return {path: leaf for key, value in state.items() for path, leaf in flat(value, f"{prefix}.{key}").items()}


def test_there_are_fifty_tools_and_only_unlocking_needs_a_yes(house):
    assert len(house.tools) == 50
    assert all(found.description for found in house.tools.values())
    assert [name for name, found in house.tools.items() if found.confirm] == ["unlock_door"]


def test_each_tool_changes_what_it_names_and_nothing_else(house):
    steps = [
        ("set_blinds", {"state": "half", "room": "office"}, {"blinds.office": 50}),
        ("set_fan", {"level": "up"}, {"air.fan": 3}),
        ("set_fan", {"level": "high"}, {"air.fan": 7}),
        ("set_ac", {"state": "on"}, {"air.ac": True}),
        ("set_defrost", {"state": "on", "window": "rear"}, {"air.defrost.rear": True}),
        ("set_recirculation", {"state": "on"}, {"air.recirculation": True}),
        ("set_window", {"state": 30, "window": "front"}, {"windows.driver": 30, "windows.passenger": 30}),
        ("set_window", {"state": "closed"}, {"windows.driver": 0, "windows.passenger": 0}),
        ("set_sunroof", {"state": "open"}, {"sunroof": 100}),
        ("set_trunk", {"state": "open"}, {"trunk": "open"}),
        ("set_wipers", {"state": "fast"}, {"wipers": "fast"}),
        ("set_headlights", {"state": "high beam"}, {"headlights": "high beam"}),
        ("set_seat_heating", {"level": "on"}, {"seats.driver.heating": 2}),
        ("set_seat_cooling", {"level": "low"}, {"seats.driver.heating": 0, "seats.driver.cooling": 1}),
        ("move_seat", {"direction": "back", "seat": "passenger"}, {"seats.passenger.slide": -1}),
        ("unlock_door", {"door": "car"}, {"locked.car": False}),
        ("lock_door", {}, {"locked.car": True}),
        ("play_radio", {"station": "98.5"}, {"music.query": "98.5", "music.playing": True}),
        ("skip_song", {}, {"music.track": 2}),
        ("previous_song", {}, {"music.track": 1}),
        ("set_volume", {"level": "down"}, {"music.volume": 40}),
        ("add_item", {"item": "eggs"}, {"shopping_list": ["eggs"]}),
        ("add_item", {"item": "tea"}, {"shopping_list": ["eggs", "tea"]}),
        ("remove_item", {"item": "Egg"}, {"shopping_list": ["tea"]}),
        ("clear_list", {}, {"shopping_list": []}),
        ("set_alarm", {"hour": 6, "minute": 30}, {"alarm": "6:30 AM"}),
        ("cancel_alarm", {}, {"alarm": None}),
        ("set_reminder", {"task": "stretch", "hour": 6}, {"reminders": [{"task": "stretch", "time": "6 PM"}]}),
    ]
    for name, arguments, changes in steps:
        before = flat(house.home.state())
        house(name, **arguments)
        assert flat(json.loads(json.dumps(house.home.state()))) == before | changes, name


def test_queries_read_the_state_and_leave_it(house):
    house.home.fuel_percent, house.home.tires["rear left"] = 10, 28
    house("unlock_door", door="back")
    house("play_music", query="jazz")
    before = house.home.state()
    assert house("get_range") == {"percent": 10, "range": "40 miles"}
    assert house("get_tire_pressure") == {"lowest": "rear left", "psi": 28}
    assert house("get_tire_pressure", tire="front left") == {"tire": "front left", "psi": 35}
    assert house("get_locks") == {"door": "back door", "state": "unlocked"}
    assert house("get_locks", door="car") == {"door": "car", "state": "locked"}
    assert house("get_song") == {"playing": "jazz"}
    assert house("get_temperature") == {"degrees": 21}
    assert house.home.state() == before


def test_a_place_that_was_found_can_be_driven_to(house):
    found = house("find_nearby", place="pharmacy")
    assert found != house("find_nearby", place="bank")
    house("navigate", destination=found["address"])
    direct = house("get_arrival_time")
    assert found["distance"] == f"{direct['miles']} miles"
    assert direct["arrival"] == f"3:{5 + direct['minutes']:02} PM"
    house("add_stop", place="the bank")
    assert house.home.state()["route"]["stops"] == ["the bank"]
    assert house("get_arrival_time")["minutes"] > direct["minutes"]
    house("cancel_navigation")
    assert house.home.state()["route"] is None


@pytest.mark.parametrize(
    ("arguments", "due"),
    [
        ({"hour": 7}, datetime(2026, 3, 3, 7)),
        ({"hour": 4, "minute": 30}, datetime(2026, 3, 2, 16, 30)),
        ({"hour": 3, "period": "pm"}, datetime(2026, 3, 3, 15)),
        ({"hour": 12, "period": "am"}, datetime(2026, 3, 3, 0)),
        ({"hour": 19}, datetime(2026, 3, 2, 19)),
    ],
)
def test_the_alarm_rings_once_when_the_clock_next_shows_its_time(house, arguments, due):
    time = house("set_alarm", **arguments)["alarm"]
    house.now = due - timedelta(seconds=1)
    assert house.home.news() is None
    house.now = due
    assert [house.home.news(), house.home.news()] == [f"This is your alarm. It's {time}.", None]


def test_a_reminder_is_announced_once_if_it_has_a_time(house):
    assert house("set_reminder", task="buy stamps") == {"reminder": "saved"}
    assert house("set_reminder", task="stretch", in_minutes=10) == {"reminder": "set", "time": "3:15 PM"}
    house.now += timedelta(days=1)
    assert [house.home.news(), house.home.news()] == ["Here's your reminder: stretch.", None]


def test_lights_change_one_room_or_all(house):
    assert house("set_lights", state="on", room="kitchen") == {"room": "kitchen", "lights": "on"}
    assert house("set_brightness", level="down", room="kitchen") == {"room": "kitchen", "percent": 80}
    assert house("set_color", color="red", room="office") == {"room": "office", "lights": "red"}
    assert house("get_lights") == {"room": "kitchen and office", "lights": "on"}
    assert json.loads(json.dumps(house.home.state()))["lights"]["kitchen"] == {
        "on": True,
        "brightness": 80,
        "color": "white",
    }
    house("set_lights", state="off")
    assert house("get_lights") == {"lights": "off"}


def test_the_thermostat_takes_either_scale(house):
    assert house("change_temperature", direction="up") == {"degrees": 22}
    house("set_temperature", degrees=70)
    assert house("change_temperature", direction="down", degrees=3) == {"degrees": 67}


def test_the_timer_runs_down_with_the_clock(house):
    assert house("set_timer", minutes=1, seconds=30) == {"timer": "1 minute and 30 seconds"}
    house.now += timedelta(seconds=45)
    assert house("get_timer") == {"left": "45 seconds"}
    house.now += timedelta(seconds=45)
    assert house.home.state()["timer_seconds"] is None


def test_outputs_can_be_spoken(house):
    assert house("get_time") == {"time": "3:05 PM"}
    assert house("get_date") == {"date": "Monday, March 2nd"}
    assert call_text("", house("calculate", a=6, operation="times", b=7)).endswith('{"answer":42}}')
    assert house("calculate", a=10, operation="divide", b=3) == {"answer": 3.33}
    for item in "milk", "eggs", "tea", "milk":
        house("add_item", item=item)
    assert house("get_list") == {"items": "milk, eggs and tea"}
    house("play_music", query="jazz")
    house("pause_music")
    assert house("play_music") == {"playing": "jazz"}


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("cancel_timer", {}, "no timer is running"),
        ("set_timer", {}, "that time is out of range"),
        ("skip_song", {}, "nothing is playing"),
        ("set_temperature", {"degrees": 40}, "that temperature is out of range"),
        ("set_volume", {"level": 150}, "that volume is out of range"),
        ("set_fan", {"level": 8}, "that speed is out of range"),
        ("set_window", {"state": 120}, "that position is out of range"),
        ("set_seat_heating", {"level": -1}, "that level is out of range"),
        ("set_alarm", {"hour": 7, "minute": 60}, "that time is out of range"),
        ("set_reminder", {"task": "tea", "in_minutes": 10**12}, "that time is out of range"),
        ("set_reminder", {"task": " "}, "there is nothing to remind you of"),
        ("cancel_alarm", {}, "no alarm is set"),
        ("remove_item", {"item": "milk"}, "that is not on the list"),
        ("navigate", {"destination": ""}, "I need the name of a place"),
        ("add_stop", {"place": "the bank"}, "no route is set"),
        ("get_arrival_time", {}, "no route is set"),
        ("get_song", {}, "nothing is playing"),
        ("calculate", {"a": 1, "operation": "divide", "b": 0}, "I can't divide by zero"),
    ],
)
def test_failures_are_speakable_and_change_nothing(house, name, arguments, message):
    before = house.home.state()
    with pytest.raises(ValueError, match=f"^{message}$"):
        house(name, **arguments)
    assert house.home.state() == before
