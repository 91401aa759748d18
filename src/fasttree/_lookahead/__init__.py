"""Small trees whose splits are chosen by what can be grown below them."""

from fasttree._lookahead.estimators import (
    BaseLookahead,
    LookaheadTreeClassifier,
    LookaheadTreeRegressor,
)

__all__ = ["BaseLookahead", "LookaheadTreeClassifier", "LookaheadTreeRegressor"]
