# Builds trees, and sets of packages with overlays.
let
  inherit (builtins) genList foldl' listToAttrs mapAttrs attrValues length toString stringLength;
  sum = foldl' (a: b: a + b) 0;
  tree = depth: if depth == 0 then { size = 1; } else rec {
    left = tree (depth - 1);
    right = tree (depth - 1);
    size = left.size + right.size + 1;
  };
  packages = seed: listToAttrs (genList (n: rec {
    name = "package-${toString (n + seed)}";
    value = { inherit name; version = "${toString seed}.${toString n}"; inputs = genList (i: i * n) 8; };
  }) 2000);
  overlay = set: step: mapAttrs (_: old: old // { version = "${old.version}-${toString step}"; }) set;
  measure = set: sum (map (each: stringLength each.version + sum each.inputs) (attrValues set));
  kept = tree 16;
in [
  kept.size
  (sum (genList (seed: (tree 12).size + measure (foldl' overlay (packages seed) (genList (n: n) 6))) 90))
  kept.left.size
]
