// Input for the compiler, never run: a route finder that instantiates several containers.

#include <map>
#include <queue>
#include <string>
#include <unordered_map>
#include <vector>

using Roads = std::unordered_map<std::string, std::map<std::string, double>>;

std::map<std::string, double> distances(const Roads &roads, const std::string &start) {
    using Visit = std::pair<double, std::string>;
    std::priority_queue<Visit, std::vector<Visit>, std::greater<>> pending;
    std::map<std::string, double> found;
    pending.emplace(0, start);
    while (!pending.empty()) {
        auto [distance, town] = pending.top();
        pending.pop();
        if (found.emplace(town, distance).second) {
            for (const auto &[neighbour, length] : roads.at(town))
                pending.emplace(distance + length, neighbour);
        }
    }
    return found;
}
