-- Builds random expression trees, differentiates them, and prints the results to strings.

math.randomseed(1)

local function node(operator, left, right)
  return { operator = operator, left = left, right = right }
end

local function build(depth)
  if depth == 0 then
    return { name = math.random(2) == 1 and "x" or tostring(math.random(999)) }
  end
  return node(math.random(2) == 1 and "+" or "*", build(depth - 1), build(math.random(depth) - 1))
end

local function derive(tree)
  if tree.name then
    return { name = tree.name == "x" and "1" or "0" }
  end
  local left, right = derive(tree.left), derive(tree.right)
  if tree.operator == "+" then
    return node("+", left, right)
  end
  return node("+", node("*", left, tree.right), node("*", tree.left, right))
end

local function show(tree)
  return tree.name or "(" .. show(tree.left) .. tree.operator .. show(tree.right) .. ")"
end

local recent, length = {}, 0
for round = 1, 4000 do
  local derivative = derive(build(8))
  recent[round % 1000 + 1] = derivative
  length = length + #show(derivative)
end
print(length)
