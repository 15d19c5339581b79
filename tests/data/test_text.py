import gzip
import io
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ontogeny import InputError
from ontogeny._data.text import passages as text_module
from ontogeny._data.text.passages import Passage, passages_of, read_passages, sample_passages
from ontogeny._data.text.tokenizer import Tokenizer
from ontogeny._research.spelling import Spelling
from tests import tiny
from tests.data.notes import with_notes

TEXT = "Café “au lait”, naïve and plain.\nSecond line of the text.\n"


def read(path, column=None):
    return [passage.text for passage in read_passages(path, column)]


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding, ending, compress):
    content = TEXT.replace("\n", ending).encode(encoding)
    path = tmp_path / ("a.txt.gz" if compress else "a.txt")
    path.write_bytes(gzip.compress(content) if compress else content)
    assert read(path) == [TEXT]


@given(st.text(alphabet="ab \n", max_size=60))
def test_cutting_a_document_loses_nothing(text):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text_module, "PASSAGE_CHARACTERS", 7)
        passages = list(passages_of([text]))
    assert "".join(passage.text for passage in passages) == text
    assert [passage.starts_document for passage in passages] == [index == 0 for index in range(len(passages))]


def test_json_lines_keep_odd_text_and_forgive_case_and_blank_lines(tmp_path):
    texts = ["null", "one\u2028line", "two\nlines"]
    lines = [json.dumps({"id": 1, "Text": text}, ensure_ascii=False) for text in texts]
    (tmp_path / "a.jsonl").write_text("\n\n".join(lines), encoding="utf-8")
    assert read(tmp_path / "a.jsonl") == texts


def test_a_folder_is_read_in_order_without_hidden_files(tmp_path):
    for name in ("b.txt", "a.txt", "._a.txt", "notes.png"):
        (tmp_path / name).write_text(name)
    assert read(tmp_path) == ["a.txt", "b.txt"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", b'{"text": "a"}\n{"text": "cut', r"line 2: this is not valid JSON"),
        ("a.jsonl", b'{"body": "a"}', r"no field 'text'.*'body'.*--text-column"),
        ("a.jsonl", b'{"text": [1]}', "not text"),
        ("a.txt", bytes(range(256)) * 4, "binary data"),
        ("a.txt", "ééé".encode() + b"\xff tail", "cannot be decoded"),
        ("a.txt.gz", gzip.compress(b"some text" * 99, mtime=0)[:-12], "compressed stream is damaged"),
        ("a.xlsx", b"text\nhello", "not read as a corpus"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read(tmp_path / name)


def test_a_long_text_is_sampled_from_all_over():
    passages = [Passage(f"{index:04d}", False) for index in range(2000)]
    kept, sampled = sample_passages(passages, 800, np.random.default_rng(0))
    indices = [int(passage.text) for passage in kept]
    assert sampled and len(kept) == 200 and indices == sorted(indices)
    assert 850 < np.mean(indices) < 1150
    assert sample_passages(passages, 8000, np.random.default_rng(0)) == (passages, False)


@pytest.mark.parametrize("adds_start", [False, True])
def test_documents_are_joined_by_the_end_token_and_get_no_start_token(adds_start):
    tokenizer = Tokenizer(tiny.tokenizer(adds_start=adds_start))
    assert tokenizer.encode(list(passages_of(["ab", "c"]))).tolist() == [1, 2, tiny.END, 3]
    assert tokenizer.prefix == ((tiny.START,) if adds_start else ())


@pytest.mark.parametrize(
    "name", ["a.csv", "a.tsv", "a.parquet", "a.jsonl", "a.csv.gz", "a.parquet.gz", "folder/a.csv"]
)
def test_the_same_texts_read_alike_from_any_table(tmp_path, name):
    texts, path = [" one, two", 'a "quoted"\nline', "null", "007"], tmp_path / name
    frame, buffer = pl.DataFrame({"id": range(4), "Text": texts}), io.BytesIO()
    writers = {"csv": frame.write_csv, "parquet": frame.write_parquet, "jsonl": frame.write_ndjson}
    writers.get(name.split(".")[1], lambda file: frame.write_csv(file, separator="\t"))(buffer)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(gzip.compress(buffer.getvalue()) if name.endswith(".gz") else buffer.getvalue())
    assert [passage.text for passage in read_passages(tmp_path / name.split("/")[0], None)] == texts


@pytest.mark.parametrize("name", ["a.txt.gz", "a.txt.zst", "a.txt.bz2", "a.txt.xz"])
def test_what_is_written_compressed_reads_back_whatever_its_name(tmp_path, name):
    content = Spelling(tokenizer=Tokenizer.of_characters("ab")).file_content(
        np.array([[1, 2]]), Path(name), None
    )
    assert content != b"ab\n"
    for path, saved in (
        (tmp_path / name, content),
        (tmp_path / "a.txt", content),
        (tmp_path / name, b"ab\n"),
    ):
        path.write_bytes(saved)
        assert read(path) == ["ab\n"]


def test_a_file_that_unpacks_to_far_too_much_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("ontogeny._data.files.reading.MAX_LINE_CHARACTERS", 1000)
    (tmp_path / "a.txt.gz").write_bytes(gzip.compress(b"a" * 10**6))
    with pytest.raises(InputError, match="more than 200 times its size"):
        read(tmp_path / "a.txt.gz")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("text", ["\x1b[31mné\x1b[0m", "plain\n" * 200_000 + "José"], ids=["colours", "late"])
def test_control_codes_or_a_late_accent_do_not_mislead(tmp_path, encoding, text):
    (tmp_path / "a.txt").write_text(text, encoding=encoding)
    assert "".join(read(tmp_path / "a.txt")) == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("city,n\nМосква,1\n" + "a,1\n" * 300, "cp1251"),
        ("да\nнет\n", "cp1251"),
        ("Это обычный русский текст, и ничего больше.", "koi8-r"),
        ("这部电影非常好看，我不喜欢这个故事", "gbk"),
        ("この映画はとても面白い", "cp932"),
        ("Příliš žluťoučký kůň úpěl ďábelské ódy.", "cp1250"),
        ("city,n\nŁódź,1\nKraków,2\nGdańsk,3\n" + "a,1\n" * 300, "cp1250"),
        ("Zażółć gęślą jaźń, to jest bardzo dobry film.", "iso8859-2"),
        ("Dosya açılamadı, geçerli bir değer değil.", "cp1254"),
        ("name,price,size\nMuñoz,£5,2 m³\n", "cp1252"),
        ("name\nJosé\nMüller\nHélène\nMuñoz\n", "cp1252"),
        ("place,n\nエディンバラ,1\n", "cp932"),
        ("price,size\n£5,5µm\n£7,20°C\n", "cp1252"),
        ("À,1\nÉ,2\n", "cp1252"),
        ("Notes\n———\n••• é", "cp1252"),
    ],
)
def test_an_old_encoding_is_told_from_the_others_and_listed(tmp_path, text, encoding):
    (tmp_path / "a.txt").write_text(text, encoding=encoding)
    passages, warnings, assumed = with_notes(lambda: read(tmp_path / "a.txt"))
    assert passages == [text] and not warnings and "is read as" in assumed


def test_a_folder_s_json_shards_are_read_and_the_rest_is_named(tmp_path):
    (tmp_path / "a.json.gz").write_bytes(gzip.compress(b'{"text": "one"}\n{"text": "two"}\n'))
    (tmp_path / "b.json").write_text(json.dumps([{"text": "three"}, {"text": "four"}], indent=1))
    (tmp_path / "README.md").write_text("About")
    (tmp_path / "dataset_info.json").write_text("{}")
    texts, warnings, assumed = with_notes(lambda: read(tmp_path))
    assert texts == ["one", "two", "three", "four"] and not warnings and "README.md" in assumed
    (tmp_path / "c.arrow").touch()
    _, warnings, assumed = with_notes(lambda: read(tmp_path))
    assert warnings == ["skipped_files"] and "c.arrow" in assumed


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-32"])
def test_a_file_longer_than_the_sample_keeps_its_encoding(tmp_path, monkeypatch, encoding):
    monkeypatch.setattr("ontogeny._data.files.reading._BLOCK", 64)
    text = "a,1\n" * 15 + "abcé\n" * 20
    (tmp_path / "a.txt").write_text(text, encoding=encoding)
    assert read(tmp_path / "a.txt") == [text]
