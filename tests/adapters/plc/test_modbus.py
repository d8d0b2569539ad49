"""Registers as mbpoll and the specification have them, our own server, and a PLC that misbehaves."""

import asyncio
import socket
import struct
from contextlib import asynccontextmanager

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pymodbus.constants import ExcCodes
from pymodbus.server import ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

from dryframe.adapters.plc.connection import NoAnswer, PlcConnection
from dryframe.adapters.plc.modbus.client import ModbusSession
from dryframe.adapters.plc.modbus.settings import ModbusPlc
from dryframe.adapters.simulator.plc.memory import Tag
from dryframe.ontology.refusal import Refused
from tests.adapters.plc.clients import mbpoll, text_of
from tests.adapters.plc.loopback_plc import LoopbackPlc, free_port, polling, publishing, small_site, small_tags
from tests.support.plant import dryframe, frame_data, make_site, write_yaml
from tests.support.server import served, until

ORDERS = {"ABCD": [0x42F6, 0xE979], "CDAB": [0xE979, 0x42F6], "BADC": [0xF642, 0x79E9], "DCBA": [0x79E9, 0xF642]}


def point(written, **plc):
    return ModbusPlc(host="127.0.0.1", dryers={}, **plc).point("x", written, "x")


@pytest.mark.parametrize(("order", "words"), ORDERS.items())
def test_a_float_is_encoded_in_each_of_the_four_byte_orders(order, words):
    register = point(30001, type="float32", order=order)
    assert (register.decode(words), register.encode(123.456)) == (123.456, words)
    assert point(30001, type="int16", order=order).decode([0xFF38]) == -200


def test_registers_can_be_numbered_from_0_from_1_and_in_modicons_notation():
    same = [(40101, None), ("400101", 0), ({"holding": 100}, 0), ({"holding": 101}, 1)]
    assert {
        (register.table, register.start) for register in (point(w, type="int16", base=base) for w, base in same)
    } == {("holding", 100)}
    assert point({"register": 40001, "bit": 3}).decode([0b1000]) == 1


def test_scaling_meets_a_decimal_exactly_and_knows_a_fault_code():
    scaling = point({"register": 30001, "type": "int16", "scale": 0.1, "missing": [32767]}).scaling
    assert scaling.from_raw(992) == 99.2
    assert scaling.from_raw(32767).flag
    siemens = point({"register": 30001, "type": "int16", "scale": 200 / 27648, "offset": -50}).scaling
    assert (siemens.from_raw(0), siemens.from_raw(27648)) == (-50, 150)


@given(st.sampled_from(list(ORDERS)), st.integers(0, 2**53), st.text(st.characters(min_codepoint=1, codec="utf-8")))
def test_what_is_written_is_read_back(order, number, text):
    wide = point(40001, type="uint64", order=order)
    assert wide.decode(wide.encode(number)) == number
    words = point({"register": 40001, "type": "text", "length": 4, "order": order})
    assert text.startswith(words.decode(words.encode(text)))


def test_our_server_is_bad_at_first_and_when_stale_and_takes_no_write(tmp_path):
    port = free_port()
    with publishing(tmp_path, {"modbus": {"server": {"port": port, "order": "CDAB"}}}) as rig:

        def state():
            numbers = [int(word, 16) for word in mbpoll(port, 1, "3:hex", 20)]
            return numbers[0], *mbpoll(port, 11, "3:float"), numbers[16], numbers[19] << 16 | numbers[18]

        assert state() == (0, "nan", 0, 0x80320000)
        rig.send(a=23.5)
        assert state() == state() == (1, "12.35", 2, 0)
        assert mbpoll(port, 11, "4:float") == ["12.35"]
        assert "Illegal function" in mbpoll(port, 17, "4", write=[1])
        assert "Target device failed to respond" in mbpoll(port, 11, "3", 1, 2)
        rig.clock.advance(89)
        assert state() == (1, "12.35", 2, 0)
        rig.clock.advance(1)
        assert state() == (1, "nan", 0, 0x80310000)
        assert text_of(mbpoll(port, 1281, "3:hex", 120)).startswith("stale")
        rig.send(a=30)
        assert state() == (2, "13", 2, 0)


def test_our_server_in_scaled_integers_with_outputs_in_the_order_given(tmp_path):
    port, outputs = free_port(), {"moisture": {"unit": "percent", "basis": "wet"}, "core": {"unit": "degC"}}
    server = {
        "port": port,
        "type": "int16",
        "scale": 0.001,
        "dryers": {"north": {"unit": 7, "outputs": ["core", "moisture"]}},
    }
    with publishing(tmp_path, {"modbus": {"server": server}}, frame_data("f", 10, slope=0.3), outputs=outputs) as rig:
        rig.send(a=10)
        assert [mbpoll(port, at, "3", 1, 7) for at in (11, 17, 31, 37)] == [["32768"], ["0"], ["13000"], ["2"]]
        rig.send(a=90)  # 37 % is past 32.767
        assert [mbpoll(port, at, "3", 1, 7) for at in (31, 37)] == [["32768"], ["0"]]


def test_a_port_that_is_taken_is_refused(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        write_yaml(tmp_path / "site.yaml", small_site({"modbus": {"server": {"port": taken.getsockname()[1]}}}))
        assert "cannot listen" in dryframe(tmp_path, "serve", "--port", 0, status=2).err


@pytest.mark.parametrize(
    ("answers", "outcome"),
    [
        ([b"\x04\x04\x42\xf6\xe9\x79", None, b"\x04\x04\x42\xf6\xe9\x79"], None),  # drops a connection that was idle
        ([b"\x04\x02\x42\xf6"], "answers with 1 registers when asked for 2"),
        ([b"\x84\x0b"], "has no such unit"),
        ([None], "has closed the connection"),
    ],
)
def test_a_plc_that_misbehaves_gives_no_wrong_value(answers, outcome):
    async def plc(reader, writer):
        while (request := await reader.read(12)) and (answer := script.pop(0)):
            writer.write(request[:4] + struct.pack(">HB", len(answer) + 1, 1) + answer)
        writer.close()

    async def ask_twice():
        async with await asyncio.start_server(plc, "127.0.0.1", 0) as server:
            port = server.sockets[0].getsockname()[1]
            connection = PlcConnection("line", "here", lambda: ModbusSession("127.0.0.1", port, 1, 10), 10)
            try:
                return [await connection.ask(lambda session: session.read([register]), 10) for _ in range(2)]
            finally:
                await connection.close()

    script, register = list(answers), point(30001, type="float32", order="ABCD")
    if outcome is None:
        assert asyncio.run(ask_twice()) == [[123.456], [123.456]]
    else:
        with pytest.raises(NoAnswer, match=outcome) as silence:
            asyncio.run(ask_twice())
        assert isinstance(silence.value.__cause__, Refused)


def test_a_device_failure_at_one_register_spoils_no_other_and_names_it(tmp_path):
    async def failing_at_the_fourth(_, __, start, count, *___):
        return ExcCodes.DEVICE_FAILURE if start <= 3 < start + count else None

    @asynccontextmanager
    async def serving(port):
        memory = SimData(0, values=[0, 0x4248, 80, 1], datatype=DataType.REGISTERS)  # 50.0, low word first
        server = ModbusTcpServer(SimDevice(0, memory, action=failing_at_the_fourth), address=("127.0.0.1", port))
        assert await server.listen()
        yield
        await server.shutdown()

    signals = {name: {"unit": unit} for name, unit in (("a", "degC"), ("fan", "percent"), ("spare", "degC"))}
    with LoopbackPlc("modbus", small_tags(spare=Tag("Int16", 1)), {}) as plc:
        plc.call(plc._stack.enter_async_context(serving(plc.port)))
        with polling(tmp_path, plc, plc.settings(signals), signals=signals) as rig:
            assert [rig.poll().value for _ in range(4)] == [15] * 4
            assert "40004 (signal spare of north) makes the device report a failure" in until(
                lambda: rig.notices().get("notice:plc-reading")
            )


def test_our_server_takes_units_0_and_255_for_its_only_dryer_and_no_function_but_reading(tmp_path):
    port = free_port()
    requests = [  # from the examples in section 6 of the Modbus Application Protocol Specification
        "01 0013 0013",
        "07",
        "08 0000 A537",
        "0B",
        "0C",
        "11",
        "14 07 06 0004 0001 0002",
        "15 0D 06 0004 0007 0003 06AF 04BE 100D",
        "16 0004 00F2 0025",
        "17 0003 0006 000E 0003 06 00FF 00FF 00FF",
        "18 04DE",
        "2B 0E 01 00",
    ]
    with publishing(tmp_path, {"modbus": {"server": {"port": port, "order": "CDAB"}}}) as rig:
        rig.send(a=23.5)
        with socket.create_connection(("127.0.0.1", port), 10) as connection:
            for request in map(bytes.fromhex, requests):
                connection.sendall(struct.pack(">HHHB", 9, 0, len(request) + 1, 1) + request)
                assert connection.recv(300) == struct.pack(">HHHBBB", 9, 0, 3, 1, request[0] | 0x80, 1)
        assert [mbpoll(port, 11, "3:float", 1, unit) for unit in (1, 255, 0)] == [["12.35"]] * 3


def test_our_server_gives_none_of_several_dryers_to_a_client_that_names_none(tmp_path):
    port = free_port()
    data = small_site({"modbus": {"server": {"port": port, "dryers": {"north": {"unit": 1}, "south": {"unit": 2}}}}})
    data["dryers"]["south"] = small_site({})["dryers"]["north"]
    with make_site(tmp_path, data=data) as site, served(site):
        assert mbpoll(port, 1, "3", 1, 2) == ["0"]
        assert all("Target device failed to respond" in mbpoll(port, 1, "3", 1, unit) for unit in (0, 3, 255))


@pytest.mark.parametrize("temperature", [50.0, 23.68])  # with their words swapped, 2.4e-41 and 4.1e29
def test_plc_read_fails_on_a_float_in_the_wrong_word_order(tmp_path, temperature):
    with LoopbackPlc("modbus", small_tags(a=Tag("Float", temperature)), {}) as plc:
        signals = {"a": {"unit": "degC"}, "fan": {"unit": "percent"}}
        write_yaml(tmp_path / "site.yaml", small_site(plc.start().settings(plc={"order": "ABCD"}), signals=signals))
        assert "which cannot be right" in dryframe(tmp_path, "plc", "read", status=1).out
