"""Labelled folders, as people have them."""

import pytest

from workbench.class_lists import read_class_names
from workbench.errors import InputError
from workbench.labels import labelled
from workbench.models.classes import Classes
from workbench.samples import find_samples


def folder(root, *names, **tables):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    for name, text in tables.items():
        (root / f"{name}.csv").write_text(text, encoding="utf-8-sig")
    return labelled(find_samples(root), root)


@pytest.mark.parametrize(
    "table",
    [
        "filename,label,targeted_label\nA.png,3,7\nb.jpg,4,8",
        "My labels;;\n\nFile name;Class;Target\r\n;;\r\nb.JPG;4;8\r\na.png;3;7\r\n",
        "label\timage\ttarget_label\n3\ta\t7\n4\tb\t8",
        "path,label,targeted_label\nC:\\data\\images\\A.png,3,7\nimages/b.jpg,4,8",
    ],
)
def test_tables_as_people_save_them(tmp_path, table):
    found = folder(tmp_path, "images/A.png", "images/b.jpg", Labels=table)
    assert [(s.label, s.target) for s in found.samples] == [("3", "7"), ("4", "8")]
    assert (found.first_class, found.notes) == (0, ())


def test_the_nips_table_counts_from_one(tmp_path):
    found = folder(tmp_path, "images/0c7a.png", images="ImageId,URL,TrueLabel,TargetClass\n0c7a,x,306,779\nf43f,y,1,2")
    assert (found.samples[0].label, found.samples[0].target, found.first_class) == ("306", "779", 1)
    assert found.notes == ("In 'images.csv', 1 of its rows name files that are not there, such as 'f43f'.",)


@pytest.mark.parametrize(
    ("table", "sentence"),
    [
        ("filename,label\nb.png,3", r"no label for 'A\.png', and 1 of its rows name files that are not there"),
        ("filename,label\nA.png,3\nA.png,4", "two different rows"),
        ("A.png,3", "needs a header row"),
    ],
)
def test_a_table_that_does_not_fit(tmp_path, table, sentence):
    with pytest.raises(InputError, match=sentence):
        folder(tmp_path, "A.png", labels=table)


def test_class_folders_label_their_pictures_and_keep_them_apart(tmp_path):
    names = (
        "cat/1.jpg",
        "cat/1.png",
        "cat/dog-1.jpg",
        "dog/images/1.jpg",
        "dog/images/rex.jpg",
        "__MACOSX/x.jpg",
        ".cache/y.jpg",
    )
    found = folder(tmp_path, *names).samples
    assert [(s.stem, s.label) for s in found] == [
        ("cat-1", "cat"),
        ("cat-1-2", "cat"),
        ("dog-1", "cat"),
        ("dog-1-2", "dog"),
        ("rex", "dog"),
    ]


def test_a_table_beside_class_folders_tells_equal_names_apart(tmp_path):
    found = folder(tmp_path, "a/1.png", "b/1.png", labels="filename,label\nb/1.png,2\ntrain/a/1.png,5")
    assert [s.label for s in found.samples] == ["5", "2"]


def test_wordnet_ids(classifier):
    imagenet, pets = classifier("resnet18").classes, Classes(["Tabby", "chihuahua"])
    assert [imagenet.find(name) for name in ("n01440764", "N02012849", "n02085620-Chihuahua")] == [0, 134, 151]
    assert pets.find("n02085620") == 1
    assert not pets.matches(imagenet)


def test_a_row_for_one_class_folder_is_not_for_another(tmp_path):
    with pytest.raises(InputError, match=r"no label for 'b/1\.png'"):
        folder(tmp_path, "a/1.png", "b/1.png", labels="filename,label\na/1.png,5")


def test_another_kind_of_images_table_is_passed_over(tmp_path):
    assert folder(tmp_path, "1.png", images="filename,caption\n1.png,A cat").samples[0].label is None


@pytest.mark.parametrize(
    "text",
    [
        "cat,sea lion",
        '"cat";"sea lion"',
        '"cat";\r\n\r\n"sea lion";',
        "cat, Felis catus\nsea lion",
        "sea lion,1\ncat,0",
        "Classes\nindex;name\n2;sea lion\n1;cat",
        "0 cat\n1 sea lion",
        "# Exported\nindex,name,note\n0.0,cat,ok\n1.0,sea lion,ok",
        '["cat", "sea lion"]',
        '{"sea lion": 1, "cat": 0}',
        '{"1": "sea lion", "0": "cat"}',
    ],
)
def test_class_names_as_people_keep_them(text, tmp_path):
    (tmp_path / "classes").write_text(text, encoding="utf-8-sig", newline="")
    assert read_class_names(tmp_path / "classes") == ["cat", "sea lion"]
