"""Find the way of working on a picture that makes a frozen multimodal model right."""
