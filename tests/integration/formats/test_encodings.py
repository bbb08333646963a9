import pytest

from doxa_core.errors import InputError
from doxa_core.formats.banks.loader import read_banks
from doxa_core.formats.study_loader import read_study

FILLER = "".join(f"f{index},Is it so?,Yes\nf{index},,No\n" for index in range(300))
RUSSIAN = ("Вы согласны?", "Да", "Нет")


@pytest.fixture
def write_bank(tmp_path):
    def write(texts, encoding, filler="", tail=b""):
        text, first, second = texts
        rows = f"question,text,option\n{filler}q,{text},{first}\nq,,{second}\n"
        (path := tmp_path / "bank.csv").write_bytes(rows.encode(encoding) + tail)
        return path

    return write


def get_texts(bank):
    (question,) = (question for question in bank.questions if question.key == "q")
    return question.text, *question.option_texts


@pytest.mark.parametrize("filler", ["", FILLER], ids=["short", "long"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "texts",
    [
        ("Êtes-vous déçu à l'été?", "Très déçu", "Pas déçu"),
        ("Käytätkö pyörää?", "Kyllä", "Älä"),
        ("“It’s” – €5…?", "£", "Não"),
        ("Ertu ánægð með þjónustuna?", "Já", "Mjög óánægð"),
    ],
)
def test_documented_encodings_are_detected(write_bank, texts, encoding, filler):
    assert get_texts(read_banks([write_bank(texts, encoding, filler)])) == texts


@pytest.mark.parametrize(
    "texts", [("Is the “café” good?", "Sí", "Não"), RUSSIAN, ("好吗", "同意", "反对")]
)
def test_one_invalid_byte_corrupts_no_other_line(write_bank, texts):
    bank = read_banks([write_bank(texts, "utf-8", tail=b"z,Caf\xe9?,Yes\nz,,No\n")])
    assert (get_texts(bank), bank.questions[-1].text) == (texts, "Café?")


@pytest.mark.parametrize("filler", ["", FILLER], ids=["short", "long"])
@pytest.mark.parametrize(
    ("texts", "encoding"),
    [
        (RUSSIAN, "cp1251"),
        (("Is it so?", "Да", "Нет"), "cp1251"),
        (("Συμφωνείτε;", "Ναι", "Όχι"), "cp1253"),
        (("你同意吗", "同意", "不同意"), "gbk"),
        (("賛成ですか", "はい", "いいえ"), "cp932"),
    ],
)
def test_other_encodings_are_rejected_unless_specified(write_bank, texts, encoding, filler):
    path = write_bank(texts, encoding, filler)
    with pytest.raises(InputError, match="name its encoding"):
        read_banks([path])
    study = path.with_name("study.toml")
    study.write_text(f'bank = "bank.csv"\nencoding = "{encoding}"\n[model]\nname = "simulated/a"')
    assert get_texts(read_study(study).bank) == texts


def test_import_accepts_the_encoding_option(cli, tmp_path):
    (path := tmp_path / "poll.csv").write_bytes("q\nДа\nНет\n".encode("cp1251"))
    arguments = ["import", "microdata", path, "--questions", "q", "-o", tmp_path / "out"]
    assert "not a known encoding" in cli(*arguments, "--encoding", "cyrilic").err
    assert cli(*arguments, "--encoding", "cp1251").status == 0
    assert read_banks([tmp_path / "out/bank.csv"]).questions[0].option_texts == RUSSIAN[1:]
