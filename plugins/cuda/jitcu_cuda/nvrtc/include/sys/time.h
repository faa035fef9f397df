// A source may include this header. If it uses it too, it needs nvcc.
