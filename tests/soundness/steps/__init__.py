"""The oracle for steps that are trained again. Each bad table goes through the whole pipeline."""
