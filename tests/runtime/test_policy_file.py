import json
import pickle
import struct
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hdedge.runtime import ActionChannel, Channel, InputError, Interface, Policy, load_policy
from hdedge.runtime.format.policy_file import decode, encode, join_sections, split_sections
from support.models import FORMS, mixed_interface, random_model

DATA = Path(__file__).parents[1] / "data"
GOOD = encode(random_model(mixed_interface(), 3))
texts = st.text(st.characters(categories=["L", "N", "P", "S"]), max_size=15)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(texts, texts), min_size=1, max_size=5),
    texts,
    st.integers(0, 2**32 - 1),
    st.sampled_from([8, 16, 32]),
)
def test_round_trip(labels, action_name, period_us, bits):
    interface = Interface(
        tuple(Channel(*label) for label in labels), (ActionChannel(action_name, safe=0.1),), period_us
    )
    model = random_model(interface, 5, bits)
    decoded = decode(encode(model)).model
    assert decoded.interface == interface == Interface.from_json(json.loads(json.dumps(interface.to_json())))
    np.testing.assert_equal(decoded.arrays(), model.arrays())
    assert encode(decoded) == encode(model)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_comes_back_whole(form):
    model = FORMS[form](mixed_interface(), 3)
    decoded = decode(encode(model)).model
    assert decoded.interface == model.interface == Interface.from_json(model.interface.to_json())
    np.testing.assert_equal(decoded.arrays(), model.arrays())


def test_every_cut_and_every_flipped_bit_is_refused():
    for length in range(len(GOOD)):
        with pytest.raises(InputError, match="cut short"):
            decode(GOOD[:length])
    for bit in range(8 * len(GOOD)):
        damaged = bytearray(GOOD)
        damaged[bit // 8] ^= 1 << bit % 8
        with pytest.raises(InputError, match="checksum" if bit >= 96 else None):
            decode(bytes(damaged))


def with_section(tag, payload):
    return join_sections(split_sections(GOOD) | {tag: payload})


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"PK\3\4 something else entirely", "not an hdedge policy"),
        (GOOD[:4] + struct.pack("<I", 2) + GOOD[8:], "version, 2, is newer"),
        (GOOD[:8] + struct.pack("<I", 2**31) + GOOD[12:], "claims a size"),
        (with_section(b"BASE", struct.pack("<HHHBBB3x", 65535, 65535, 65535, 4, 0, 0)), "do not match its length"),
        (with_section(b"FRNT", struct.pack("<HH4H3f", 1, 1, 99, 0, 0, 0, 0, 0, 0)), "kind of feature"),
        (with_section(b"FRNT", struct.pack("<HH4H3f", 1, 1, 0, 19, 0, 0, 0, 1, 0)), "does not exist"),
        (with_section(b"CNTR", bytes(24)), "no header"),
        (with_section(b"NEXT", b"1234"), "needs the section 'NEXT'"),
        (with_section(b"meta", b"[" * 60_000), "metadata"),
        (with_section(b"meta", b'{"gate": 1}'), "metadata"),
        (with_section(b"meta", b'{"action_layout": {"shape": [4], "dtype": "object"}}'), "spaces"),
        (with_section(b"meta", b'{"action_layout": {"shape": [99999999999], "dtype": "int8"}}'), "4 channels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusal_says_why(tmp_path, data, reason):
    (tmp_path / "policy.hde").write_bytes(data)
    with pytest.raises(InputError, match=reason):
        load_policy(tmp_path)


def test_an_unknown_optional_section_is_skipped():
    assert Policy(with_section(b"next", b"123"), "c").interface == mixed_interface()


def test_a_huge_file_is_not_read(tmp_path):
    with open(tmp_path / "policy.hde", "wb") as file:
        file.truncate(2**36)
    with pytest.raises(InputError, match="too large"):
        load_policy(tmp_path)


def test_a_loaded_policy_and_its_copies_know_their_folder(tmp_path):
    (tmp_path / "policy.hde").write_bytes(GOOD)
    assert pickle.loads(pickle.dumps(load_policy(tmp_path))).folder == tmp_path.resolve()
    assert Policy(GOOD).folder is None


def test_a_file_of_another_kind_is_named(tmp_path):
    np.savez(tmp_path / "weights.npz", weight=np.zeros(3))
    with pytest.raises(InputError, match="an exported policy is needed"):
        load_policy(tmp_path / "weights.npz")


def test_gate_result_is_kept():
    assert not Policy(encode(replace(random_model(), meta={}))).passed_gate
    assert Policy(GOOD).passed_gate


@pytest.mark.parametrize("backend", ["c", "numpy"])
@pytest.mark.parametrize("path", sorted(DATA.glob("policy-v*.hde")), ids=lambda path: path.name)
def test_stored_versions_give_the_same_actions(path, backend):
    expected = json.loads(path.with_suffix(".json").read_text())
    policy = load_policy(path, backend)
    assert policy.act_batch(expected["observations"]).tolist() == expected["actions"]
    assert encode(policy.model) == policy.data
