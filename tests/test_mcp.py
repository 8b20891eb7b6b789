import json
import socket
import sys
from pathlib import Path

import psutil
import pytest
from chat_servers import free_port, listening

from bothways.tools import mcp
from bothways.tools.files import open_tools
from bothways.tools.mcp import mcp_tools

SERVER = str(Path(__file__).with_name("mcp_server.py"))
# A server of the older protocol, which lists one tool a page.
PAGED = """
import json, sys
tools = json.loads(sys.argv[1])
for line in sys.stdin:
    request = json.loads(line)
    params = request.get("params") or {}
    at = int(params.get("cursor") or 0)
    result = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                       "serverInfo": {"name": "paged", "version": "1"}},
        "tools/list": {"tools": tools[at:at + 1], **({"nextCursor": str(at + 1)} if tools[at + 1:] else {})},
        "tools/call": {"content": [{"type": "text", "text": params.get("name")}]},
    }.get(request["method"])
    if "id" in request:
        body = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **body}), flush=True)
"""


def python(*args, **entry):
    return {"command": sys.executable, "args": list(args), **entry}


def paged(*names, **properties):
    schema = {"$schema": "http://json-schema.org/draft-07/schema#", "type": "object"}
    tools = [{"name": name, "inputSchema": schema | {"properties": properties.get(name, {})}} for name in names]
    return python("-c", PAGED, json.dumps(tools))


@pytest.fixture
def config(tmp_path):
    def write(**servers):
        (path := tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": servers}), encoding="utf-8-sig")
        return path

    before = psutil.Process().children()
    yield write
    assert psutil.Process().children() == before


def check_calls(found):
    tools = {tool.name: tool for tool in found}
    assert {name for name, tool in tools.items() if tool.confirm} == {"echo", "die"}
    assert tools["order"].signature.startswith("order(size: small|large, to: object, milk?: oat|soy, cups?: int")
    ordered = tools["order"].run({"size": "large", "to": {"street": "Elm"}})
    assert ordered == {"size": "large", "street": "Elm", "cups": 1}
    assert psutil.Process(tools["pid"].run({})).ppid() == psutil.Process().pid
    assert tools["token"].run({}) == "Bearer s3cret"
    assert tools["echo"].run({"tool": "007", "picture": True}) == "007\n(image)"
    assert tools["echo"].run({"tool": "[sic"}) == "[sic"
    assert tools["echo"].run({"tool": '{"ok": false}'}) == {"ok": False}
    failures = {"refuse": "the kitchen is closed", "hang": "it took too long"}
    for name, problem in (failures | dict.fromkeys(["die", "pid"], "the cafe server is gone")).items():
        with pytest.raises(RuntimeError, match=f"^{problem}$"):
            tools[name].run({})


def test_a_server_over_stdio(config, monkeypatch):
    monkeypatch.setenv("CAFE_KEY", "s3cret")
    with mcp_tools(config(cafe=python(SERVER, env={"TOKEN": "Bearer ${CAFE_KEY}"}, timeout_s=2))) as tools:
        check_calls(tools)


def test_a_server_over_http(config):
    port = free_port()
    entry = {"url": f"http://127.0.0.1:{port}/mcp", "headers": {"Authorization": "Bearer s3cret"}, "timeout_s": 2}
    with listening([sys.executable, SERVER, port], port), mcp_tools(config(cafe=entry)) as tools:
        check_calls(tools)


def test_pages_are_joined_and_only_names_that_clash_get_a_prefix(config, tmp_path):
    (own := tmp_path / "tools.json").write_text('[{"name": "c"}]')
    servers = {"my one": paged("a", "b", "c"), "two": paged("b", "d") | {"trust": True}, "off": {"disabled": True}}
    with open_tools(config(**servers), own) as tools:
        assert [tool.name for tool in tools] == ["c", "a", "my_one_b", "my_one_c", "two_b", "d"]
        assert [tool.run({}) for tool in tools[1:]] == list("abcbd")
        assert [tool.confirm for tool in tools[1:]] == [True, True, True, False, False]


def test_an_unsupported_schema_is_refused_unless_its_tool_is_left_out(config):
    server = paged("good", "bad", bad={"x": {"$ref": "other.json"}})
    place = r"mcp.json: server 's': tool 'bad': parameters.properties.x"
    with pytest.raises(ValueError, match=place), mcp_tools(config(first=paged("a"), s=server)):
        pass
    with mcp_tools(config(s=server | {"tools": ["good"]})) as tools:
        assert [tool.name for tool in tools] == ["good"]


def test_the_callers_error_comes_out_as_it_is(config):
    with pytest.raises(KeyError), mcp_tools(config(s=paged("a"))):
        raise KeyError


@pytest.mark.parametrize(
    ("entry", "problem"),
    [
        ({}, "give either a command or a url"),
        ({"command": "x", "trust": "false"}, "trust: "),
        ({"type": "sse", "url": "http://127.0.0.1/sse"}, "type: "),
        ({"command": "x", "env": {"A": "${NOT_SET_ANYWHERE}"}}, "the environment variable NOT_SET_ANYWHERE is not"),
        ({"command": "./no-such-program"}, ".*no-such-program"),
        (python("-c", ""), "it ended at once"),
        (paged("a") | {"tools": ["b"]}, "tools: it has no tool named 'b'"),
    ],
)
def test_a_bad_entry_gets_one_line(config, entry, problem):
    with pytest.raises(ValueError, match=f"mcp.json: server 's': {problem}[^\n]*$"), mcp_tools(config(s=entry)):
        pass


def test_a_server_that_never_answers_is_ended(config, monkeypatch):
    monkeypatch.setattr(mcp, "START_S", 0.3)
    path = config(s=python("-c", "import time; time.sleep(600)"))
    with pytest.raises(ValueError, match="server 's': it did not start"), mcp_tools(path):
        pass


def test_an_address_where_nothing_listens(config):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        path = config(s={"url": f"http://127.0.0.1:{closed.getsockname()[1]}/mcp"})
        with pytest.raises(ValueError, match=r"server 's': .*cannot be reached"), mcp_tools(path):
            pass


def test_a_python_file_gives_its_decorated_functions(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "beside_the_tools.py").write_text("FACTOR = 2")
    source = "import bothways, beside_the_tools\n@bothways.tool\ndef double(n: int): return n * beside_the_tools.FACTOR"
    source += "\ndef plain(): pass\nif __name__ == '__main__': raise SystemExit"
    (path := tmp_path / "json.PY").write_text(source, encoding="utf-8-sig", newline="\r\n")
    with open_tools(path) as tools:
        assert [(tool.name, tool.run({"n": 4})) for tool in tools] == [("double", 8)]


@pytest.mark.parametrize(
    ("source", "problem"),
    [("x = 1", ": no function in it"), ("\n1 / 0", ", line 2: ZeroDivisionError"), ("def", ": SyntaxError.*line 1")],
)
def test_a_bad_python_file_gets_one_line(tmp_path, monkeypatch, source, problem):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (path := tmp_path / "tools.py").write_text(source)
    with pytest.raises(ValueError, match=f"tools.py{problem}"), open_tools(path):
        pass
