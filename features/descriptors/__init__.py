"""Methods that describe one image: icons, gradients, textures and the encoder."""
