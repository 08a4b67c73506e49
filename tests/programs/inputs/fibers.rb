# Suspends fibers in the middle of C functions, so that their stacks hold what those allocated.
# Plain "digest" would load SHA256 on first use, and the other thread could find it half defined.
require "digest/sha2"

def worker(seed)
  Fiber.new do
    random = Random.new(seed)
    loop do
      words = Array.new(40) { random.bytes(random.rand(20..300)).unpack1("H*") }
      sorted = words.sort_by { |word| word.start_with?("0") ? Fiber.yield(word) : word }
      Fiber.yield(sorted.join(" ").gsub(/f{3}\h/) { |match| Fiber.yield(match).upcase })
    end
  end
end

threads = Array.new(2) do |thread|
  Thread.new do
    digest = Digest::SHA256.new
    fibers = Array.new(100) { |index| worker(thread * 1000 + index) }
    squares = (1..).lazy.map { |number| (number**40).to_s }
    8_000.times do |step|
      index = step * 37 % fibers.size
      fibers[index] = worker(step) if step % 97 == 0
      digest << fibers[index].resume("step #{step}") << squares.next
    end
    digest.hexdigest
  end
end
puts threads.map(&:value)
