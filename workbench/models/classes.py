"""A classifier's classes, found by index or by name."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from weakref import WeakKeyDictionary

from workbench.errors import InputError, did_you_mean


class Classes:
    """Each description lists a class's synonyms, as in "tench, Tinca tinca"."""

    def __init__(self, descriptions: Sequence[str]) -> None:
        self.names = [description.split(",")[0].strip() for description in descriptions]
        self._by_name: dict[str, set[int]] = defaultdict(set)
        self._by_synonym: dict[str, set[int]] = defaultdict(set)
        self._matching: WeakKeyDictionary[Classes, bool] = WeakKeyDictionary()
        for index, description in enumerate(descriptions):
            self._by_name[_key(self.names[index])].add(index)
            for synonym in (description, *description.split(",")):
                self._by_synonym[_key(synonym)].add(index)

    def __len__(self) -> int:
        return len(self.names)

    @property
    def are_unnamed(self) -> bool:
        return self.names[-1] in (f"class {len(self) - 1}", f"LABEL_{len(self) - 1}")

    def has(self, name: str | None) -> bool:
        return _key(name or "") in self._by_name

    def named(self, name: str) -> int | None:
        """The one class of this name, even if that looks like an index."""
        found = self._by_name.get(_key(name), set())
        return min(found) if len(found) == 1 else None

    def matches(self, other: "Classes") -> bool:
        """Whether an index means the same in both. Libraries word a few of ImageNet's classes differently."""
        if other is not self and other not in self._matching:
            unnamed = self.are_unnamed or other.are_unnamed
            alike = sum(_key(one) == _key(two) for one, two in zip(self.names, other.names, strict=False))
            self._matching[other] = len(self) == len(other) and (unnamed or alike >= 0.9 * len(self))
        return self._matching.get(other, True)

    def find(self, text: str) -> int:
        """Find an index, a name, a WordNet id, or "name#index", in which the index only decides between equal names."""
        key = _key(text)
        if key not in self._by_synonym and (synset := re.match(r"n\d{8}\b", key)) and synset[0] in _synsets():
            index = _synsets()[synset[0]]
            return index if self.matches(_imagenet()) else self.find(_imagenet().describe(index))
        if both := re.fullmatch(r"(.+)#(\d+)", key):
            if int(both[2]) in self._by_synonym.get(both[1].strip(), ()):
                return int(both[2])
            if key not in self._by_synonym:
                return self.find(both[1])
        if number := re.fullmatch(r"(#?)(\d+)(\.0)?", key):
            index = int(number[2])
            if not number[1] and (named := self._by_name.get(key, {index}) - {index}):
                raise InputError(f"'{text}' is the name of class #{min(named)}; write that, or #{index} for the index.")
            if index >= len(self):
                raise InputError(f"The model has no class {index}: its classes run from 0 to {len(self) - 1}.")
            return index
        found = sorted(self._by_name.get(key) or self._by_synonym.get(key, set()))
        if not found:
            raise InputError(f"The model has no class '{text}'{did_you_mean(key, self._by_synonym)}")
        if len(found) > 1:
            choices = " or ".join(f"{index} ({self.names[index]})" for index in found)
            raise InputError(f"Several classes are called '{text}'; give the index: {choices}.")
        return found[0]

    def describe(self, index: int) -> str:
        """Text that finds this class again, here or in another model that has it."""
        return f"{self.names[index]}#{index}"


@cache
def _imagenet() -> Classes:
    from timm.data import ImageNetInfo

    return Classes(list(ImageNetInfo().label_descriptions(detailed=False)))


@cache
def _synsets() -> dict[str, int]:
    from timm.data import ImageNetInfo

    return {synset: index for index, synset in enumerate(ImageNetInfo().label_names())}


def _key(text: str) -> str:
    return " ".join(re.sub(r"[_,]|(?<=[a-z])-(?=[a-z])", " ", text.casefold()).split())
