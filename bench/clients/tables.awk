# Writes a page of tables and lists.
BEGIN {
    for (part = 0; part < parts; part++) {
        printf "<h2>Part %d</h2><p><a href=\"#%d\">Next</a> &amp; <b>more</b><table border>", part, part
        for (row = 0; row < 12; row++)
            printf "<tr><td>%d<td colspan=2>cell &lt;%d&gt;<td><ol><li>%x<li>and so on</ol>\n",
                part * row, row, part + row
        print "</table>"
    }
}
