"""g++'s own report on the loops that lmc writes for a CPU."""

import shutil

from harness import ToolCase

SELECT = """
func @f(%x: f32[64,200], %mask: bool[{mask}]) {{
  %where = broadcast %mask : bool[64,200]
  %bent = tanh %x
  %y = select %where, %bent, %x
  return %y
}}
"""


class VectorisingTest(ToolCase):
    def test_a_select_by_a_mask_in_memory(self):
        if not shutil.which("g++"):
            self.skipTest("there is no g++")
        self.write("c++", '#!/bin/sh\nexec g++ -fopt-info-vec-optimized=report "$@"\n')
        (self.folder / "c++").chmod(0o755)
        self.set(LMC_CXX=self.folder / "c++", LMC_CACHE_DIR=self.folder / "cache")
        for mask in ("64,1", "64,200"):
            with self.subTest(mask):
                self.write("report", "")
                self.write("m.lmir", SELECT.format(mask=mask))
                self.ok("lmc", "compile", "m.lmir", "--target=cpu:x86-64-v3")
                self.assertIn(b"loop vectorized using 32 byte", self.read("report"))
