"""What the functions of cutedsl_tools.py are given and must give. It needs no CuTe DSL."""

import itertools

ODD_NAME = 'größe 🚀 "%d" {$r0}'
MATH_CASES = list(
    itertools.product(
        ["exp", "exp2", "log", "log2", "rsqrt", "tanh"],
        ["Float16", "BFloat16", "Float32", "Float64"],
        [False, True],
    )
)
HOST_CASES = [case for case in MATH_CASES if case[1] != "BFloat16"]  # the DSL's host code has none

# By cutedsl_tools.show, whose x is arange(41 * 41) as a square.
PRINTED = """\
100% {sure}
-7
18446744073709551615
5.857143
2.333333333333333
true
(x,(7,0.5))
(2,3):(1,2)
both
Tensor (2,3):(1,2)
          0          2          4
          1          3          5
TensorSSA ((2,1),3)
          0          2          4
          1          3          5
TensorSSA (2)
  false   true
TensorSSA (3)
          2          8         32
Tensor (2,1,2):(1,0,2)
[0, :, :]
          0          2
[1, :, :]
          1          3
Tensor (1,2):(1@0,1@1)
 (0,0) (0,1)
Tensor (41,41):(41,1)
          0          1          2          3 ...         37         38         39         40
         41         42         43         44 ...         78         79         80         81
         82         83         84         85 ...        119        120        121        122
        123        124        125        126 ...        160        161        162        163
 ...
       1517       1518       1519       1520 ...       1554       1555       1556       1557
       1558       1559       1560       1561 ...       1595       1596       1597       1598
       1599       1600       1601       1602 ...       1636       1637       1638       1639
       1640       1641       1642       1643 ...       1677       1678       1679       1680
"""
