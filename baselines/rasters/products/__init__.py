"""What the producers' formats mean: a module a sensor. To add one, list it in `PRODUCTS`."""

from baselines.rasters.products import hls, landsat, palsar, planet, sentinel1, sentinel2

# Each describes only bands that no earlier one has, so those that go by loose hints come last.
PRODUCTS = tuple(module.PRODUCT for module in (hls, planet, palsar, landsat, sentinel2, sentinel1))
