"""What people have said about categories: their prototypes, and the names of places on them."""

from typing import Any

from django.db import models
from django.dispatch import receiver

from features.mirror import flipped_boxes
from retrieval.archive.models import Category, Image
from retrieval.archive.signals import image_flipped


class Pick(models.Model):
    """The prototype that an admin chose in place of the statistical one."""

    category = models.OneToOneField(Category, models.CASCADE, related_name="pick")
    image = models.ForeignKey(Image, models.CASCADE, "picks")

    def __str__(self) -> str:
        return f"prototype {self.pk}"


class Name(models.Model):
    """A structure that a category's images show, such as "left lung"."""

    category = models.ForeignKey(Category, models.CASCADE, "names", db_index=False)
    text = models.CharField(max_length=100)
    #: The text without its case, which SQLite ignores in ASCII only.
    key = models.TextField()
    #: The collection's revision when the name was last carried to its images.
    revision = models.BigIntegerField(default=-1)

    class Meta:
        ordering = ["key"]
        constraints = [models.UniqueConstraint("category", "key", name="each_name_once")]

    def __str__(self) -> str:
        return self.text


class Place(models.Model):
    """Where a name lies in an image. Only on the image that was named is the confidence 1."""

    name = models.ForeignKey(Name, models.CASCADE, "places", db_index=False)
    image = models.ForeignKey(Image, models.CASCADE, "places")
    #: Left, top, right and bottom, as fractions.
    box = models.JSONField()
    confidence = models.FloatField()

    class Meta:
        ordering = ["-confidence", "pk"]
        constraints = [models.UniqueConstraint("name", "image", name="each_place_once")]

    def __str__(self) -> str:
        return f"place {self.pk}"

    @property
    def option(self) -> str:
        """The box as a query takes it."""
        return ",".join(f"{side:.4f}" for side in self.box)


@receiver(image_flipped)
def flip_places(image: int, **_: Any) -> None:
    """A marked place changes sides. Those that were carried to or from it are carried again."""
    carried = Place.objects.filter(confidence__lt=1)
    carried.filter(image=image).delete()
    for place in Place.objects.filter(image=image):
        [place.box] = flipped_boxes([place.box])
        place.save()
        carried.filter(name=place.name_id).delete()
