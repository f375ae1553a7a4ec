"""What users write: model files, dataset files and framework manifests, checked and made into records."""
