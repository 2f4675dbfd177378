"""A model for each finding, learned from a collection's own readings.

1. Sample (``readings``). A fit reads a sample in which a rare finding keeps all of its images.
   Rates and calibration weight each image by one over its chance of being drawn.
2. Score (``texture``, ``regression``). Textures are partly whitened by their mean. A ridge
   regression then predicts the finding, with the texture inside each outline as one more example.
   An unread image is a weak absence in the categories where the finding occurs. Findings that occur
   together lend each other a part of their scores. A score is one dot product.
3. Folds (``models``). Each model is also fitted five times without a fifth of the patients. Those
   left-out scores serve the next two steps, and give the AUC that a result shows.
4. Likelihood (``statistics``). A logistic regression on the score and on the log odds of the
   category's rate. An image's category is its main label, and a query's the predicted one.
5. Reliable. The left-out scores' rank sum within categories must lie well above chance, and a
   patient's images count for less than their number. So a model that knows only the category, or
   only the patient, is not reliable.
6. Place (``places``). A score of each patch and its neighbours is fitted so that its softmax over
   an image falls on the outlines. Without outlines there is no box.
"""
