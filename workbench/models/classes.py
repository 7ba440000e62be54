"""A classifier's classes, found by index or by name."""

import re
from collections import defaultdict
from collections.abc import Sequence

from workbench.errors import InputError, did_you_mean


class Classes:
    """Each description lists a class's synonyms, as in "tench, Tinca tinca"."""

    def __init__(self, descriptions: Sequence[str]) -> None:
        self.names = [description.split(",")[0].strip() for description in descriptions]
        self._by_name: dict[str, set[int]] = defaultdict(set)
        self._by_synonym: dict[str, set[int]] = defaultdict(set)
        for index, description in enumerate(descriptions):
            self._by_name[_key(self.names[index])].add(index)
            for synonym in (description, *description.split(",")):
                self._by_synonym[_key(synonym)].add(index)

    def __len__(self) -> int:
        return len(self.names)

    def find(self, text: str) -> int:
        """Find an index, a name, or "name#index", in which the index only decides between equal names."""
        key = _key(text)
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


def _key(text: str) -> str:
    return " ".join(re.sub(r"_|(?<=[a-z])-(?=[a-z])", " ", text.casefold()).split())
