# Fibers build, print and parse JSON documents, and a cache keeps the latest.
require "json"

def document(seed)
  JSON.build do |json|
    json.array do
      40.times do |row|
        json.object do
          json.field "name", "item #{seed}-#{row}"
          json.field "tags", (0..row % 6).map { |tag| "tag#{tag * seed % 97}" }
          json.field "size", seed * row
        end
      end
    end
  end
end

parsed = Channel({Int32, JSON::Any}).new(8)
4.times do |worker|
  spawn { 3000.times { |n| parsed.send({4 * n + worker, JSON.parse(document(4 * n + worker))}) } }
end

cache = {} of Int32 => JSON::Any
total = 0_i64
12000.times do
  seed, rows = parsed.receive
  cache[seed % 2000] = rows
  total += rows.as_a.group_by { |row| row["tags"].as_a.last.as_s }.size
end
puts "#{total} #{cache.values.sum { |rows| rows.as_a.sum(&.["name"].as_s.size) }}"
