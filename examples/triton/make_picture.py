import sys

from PIL import Image, ImageFilter

picture = Image.effect_mandelbrot((320, 240), (-2, -1.2, 1.2, 1.2), 30)
picture.filter(ImageFilter.GaussianBlur(2)).convert("RGB").save(sys.argv[1])
