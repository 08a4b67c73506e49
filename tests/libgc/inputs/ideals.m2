R = ZZ/32003[a..f];
I = ideal apply(1..5, k -> sum apply(6, i -> product apply(k, j -> R_((i + j) % 6))));
print(numgens source gens gb I, degree I);
print sum apply(300, n -> #toString apply(500, k -> k^3 + n));
exit 0
