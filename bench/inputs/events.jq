# Makes a document of events, prints and parses it, then groups and reshapes the events by user.

[
  range(18000)
  | {
      id: .,
      user: "user-\(. * 7919 % 2003)",
      tags: [range(. % 5 + 1) as $tag | "tag-\((. + $tag) * 31 % 101)"],
      place: {city: "city-\(. % 211)", floor: (. % 17)}
    }
]
| tojson
| fromjson
| group_by(.user)
| map({user: .[0].user, tags: (map(.tags[]) | unique), cities: (map(.place.city) | join(","))})
| [length, (tojson | length), .[0]]
