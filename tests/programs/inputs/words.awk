# Builds, prunes and sorts nested arrays of made-up words.
function word(number,    text) {
    for (text = ""; number > 0; number = int(number / 7))
        text = text substr("etaoins", number % 7 + 1, 1)
    return text
}

BEGIN {
    for (line = 1; line <= 8000; line++) {
        text = ""
        for (column = 1; column <= 6; column++)
            text = text " " word(line * column * 7919 % 20011 + 1)
        count = split(gensub(/[aeio]{2}|ss/, "<&>", "g", text), words)
        for (column = 2; column <= count; column++)
            followers[words[column - 1]][words[column]] += line
        if (line % 3 == 0)
            delete followers[words[1]]
    }
    PROCINFO["sorted_in"] = "@ind_str_asc"
    for (first in followers)
        for (second in followers[first])
            print first, second, followers[first][second]
}
