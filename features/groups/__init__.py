"""Sorts unlabelled images: groups of like ones, suggested names, and near-duplicates.

It reads the stored vectors of ``best``, or else the edge histograms of ``icons``. Groups are not
stored.

1. The vectors are reduced to their principal axes, and each is averaged with its nearest
   neighbours (``space``).
2. Ward's method cuts the unlabelled images into groups. Among many images it joins landmarks, a
   quarter of which are chosen to cover rare kinds.
3. A kernel ridge regression on the labelled images suggests names. The group to ask about next is
   the one with the most images whose suggestion is unsure (``sorter``).
4. Each image is laid over its neighbours, to see whether they show one exposure (``duplicates``).
"""
