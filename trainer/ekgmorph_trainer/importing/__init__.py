"""Adding someone else's predictor to a bundle."""

from ekgmorph_trainer.importing.importer import Imported, import_predictor

__all__ = ["Imported", "import_predictor"]
