// Builds trees of points, and joins and measures paths through them.
struct Node { pair point; Node left, right; }

Node grow(int depth, pair point) {
  Node node = new Node;
  node.point = point;
  if (depth > 0) {
    node.left = grow(depth - 1, point + dir(17 * depth));
    node.right = grow(depth - 1, point - dir(29 * depth));
  }
  return node;
}

Node[] forest = new Node[24];
real total = 0;
for (int round = 0; round < 100; ++round) {
  Node tree = forest[round % forest.length] = grow(11, (round, 0));
  for (int curve = 0; curve < 40; ++curve) {
    guide outline;
    for (Node node = tree; node != null; node = curve % 3 == 0 ? node.left : node.right)
      outline = outline .. node.point + (0, curve);
    total += length(reverse(rotate(curve) * outline) & subpath(outline, 1, 5));
  }
}
write(total);
