"""From pictures to probes. Each picture goes through a model once, for all layers and both poolings."""

import hashlib
from collections.abc import Generator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import torch
from PIL import Image
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from workbench import paths
from workbench.attacks.concept.albums import Album, Picture, concept_album, folder_album, ordinary_album
from workbench.attacks.settings import ConceptSettings
from workbench.errors import InputError, did_you_mean
from workbench.events import Status
from workbench.judge.probes import DIGEST, FEWEST, FILE, Concept, Site
from workbench.models.classifier import Classifier
from workbench.models.layers import POOLINGS, pooled
from workbench.samples import Sample, file_sha256, sha256_if_readable
from workbench.tables import listed

_DRAWN, _MOST, _OF_OTHERS = 120, 300, 40
_MOST_OTHERS = 12
_EXAMPLES = 5


@dataclass(frozen=True)
class Shelf:
    """A run's pictures, found before any model loads. No file is in two albums, or among the attacked images."""

    concept: Album | Path
    negatives: Album
    others: list[Album]
    attacked: frozenset[str]

    @classmethod
    def of(cls, settings: ConceptSettings, attacked: list[Sample]) -> "Shelf":
        taken = {key for sample in attacked if (key := sha256_if_readable(sample.path))}
        hashes = frozenset(taken)
        place, seed = paths.place(settings.concept), settings.seed
        concept: Album | Path | None = next(filter(Path.is_file, (place / FILE, place) if place else ()), None)
        if concept is None:
            concept = concept_album(settings.concept, settings.library, _DRAWN, seed, taken)
            taken |= set(concept.keys)
        names = listed(settings.others)
        if len(names) > _MOST_OTHERS:
            raise InputError(f"Name at most {_MOST_OTHERS} other concepts.")
        others = [concept_album(name, settings.library, _OF_OTHERS, seed, taken) for name in names]
        taken |= {key for album in others for key in album.keys}
        negatives = (
            folder_album(settings.negatives, _MOST, seed, taken) if settings.negatives else ordinary_album(_DRAWN, seed)
        )
        for album in (concept, negatives):
            if isinstance(album, Album):
                _check_enough(album.name, len(album.pictures))
        return cls(concept, negatives, others, hashes)

    @property
    def files(self) -> list[str]:
        """The SHA-256 of each file that the concept's probes have."""
        albums = [album for album in (self.concept, self.negatives) if isinstance(album, Album)]
        return [key for album in albums for key in album.keys if " " not in key]

    @property
    def contents(self) -> list[object]:
        own = self.concept.keys if isinstance(self.concept, Album) else file_sha256(self.concept)
        return [own, self.negatives.keys, *(album.keys for album in self.others)]


def _check_enough(name: str, count: int) -> None:
    if count < FEWEST:
        raise InputError(
            f"'{name}' has {count} pictures that can be used, and needs {FEWEST}: three probes and their test each "
            "get their own. Copies, and images that are attacked, do not count."
        )


def site_in(model: Classifier, layer: str, pooling: str) -> Site:
    layers = model.layers
    if not layers:
        raise InputError(f"{model.identity.source} has no layer that is laid out over the picture.")
    if layer and layer not in layers:
        near = did_you_mean(layer, layers)
        raise InputError(f"{model.identity.source} has no layer '{layer}'{near} Its layers are {', '.join(layers)}.")
    return Site(model=model.identity, layer=layer or model.last_layer, pooling=pooling)


@dataclass
class Lab:
    model: Classifier
    site: Site
    fit: str
    notes: list[str] = field(default_factory=list)
    examples: dict[str, list[Image.Image]] = field(default_factory=dict)

    def concepts(self, shelf: Shelf) -> Generator[Status, None, tuple[Concept, list[Concept]]]:
        stored = Concept.read(shelf.concept, self.site) if isinstance(shelf.concept, Path) else None
        if stored and {key[:DIGEST] for key in shelf.attacked} & set(stored.pictures):
            raise InputError(f"'{shelf.concept}' was learned from some of these very images; attack others.")
        absent = yield from self.activations(shelf.negatives, None if stored else "without")
        _check_enough(shelf.negatives.name, len(absent))
        if isinstance(shelf.concept, Album):
            present = yield from self.activations(shelf.concept, "with")
            _check_enough(shelf.concept.name, len(present))
            stored = Concept.learn(shelf.concept.name, present, absent)
        assert stored
        if not stored.beats_chance:
            found = stored.accuracy
            raise InputError(
                f"At {self.site.layer}, the probe for '{stored.name}' is no surer than chance: of unseen pictures it "
                f"finds {found.hits} of {found.present}, with {found.false_alarms} false alarms in {found.absent}. "
                "Give more pictures, or more alike ones, or try another layer."
            )
        others: dict[str, Concept] = {}
        for album in shelf.others:
            if album.name.casefold() != stored.name.casefold():
                present = yield from self.activations(album)
                other = Concept.learn(album.name, present, absent, False) if len(present) >= FEWEST else None
                if other and other.beats_chance:
                    others[other.name] = other
                else:
                    self.notes.append(f"Left out: the concept '{album.name}', whose probe is no surer than chance.")
        return stored, list(others.values())

    def activations(self, album: Album, examples: str | None = None) -> Generator[Status, None, Tensor]:
        rows: list[Tensor] = []
        for number, picture in enumerate(album.pictures):
            try:
                if (row := self._cached(picture)) is None:
                    yield Status(
                        f"Reading the {album.name} pictures, once for this model", number / len(album.pictures)
                    )
                    row = self._computed(picture)
                if examples and len(rows) < _EXAMPLES:
                    self.examples.setdefault(examples, []).append(picture.open())
                rows.append(row)
            except InputError as error:
                self.notes.append(f"Left out of '{album.name}': {error}")
        return torch.stack(rows) if rows else torch.zeros(0)

    def _file(self, picture: Picture) -> Path | None:
        """A module's weights do not tell all that it does, so nothing is kept of it."""
        if self.model.identity.library == "module":
            return None
        name = hashlib.sha256(repr((self.model.identity, self.fit, picture.key)).encode()).hexdigest()
        return paths.cache_folder("activations") / f"{name}.safetensors"

    def _cached(self, picture: Picture) -> Tensor | None:
        if file := self._file(picture):
            with suppress(OSError, SafetensorError), safe_open(file, "pt") as stored:
                return torch.as_tensor(stored.get_tensor(self.site.layer)[POOLINGS.index(self.site.pooling)]).clone()
        return None

    def _computed(self, picture: Picture) -> Tensor:
        image = self.model.at_a_known_size(picture.open())
        _, found = self.model.stock_layers([image], self.fit, lambda _, g: torch.cat([pooled(g, p) for p in POOLINGS]))
        if file := self._file(picture):
            with suppress(OSError, SafetensorError):  # A file that is cut short is not read, and is made again.
                file.parent.mkdir(parents=True, exist_ok=True)
                save_file(found, file)
        return found[self.site.layer][POOLINGS.index(self.site.pooling)]
