# Writes an XML document with a DTD, entities, namespaces and cross-references.
BEGIN {
    items = 6000
    print "<!DOCTYPE catalogue ["
    print "<!ELEMENT catalogue (item*)> <!ATTLIST catalogue xmlns:n CDATA #FIXED 'urn:notes'>"
    print "<!ELEMENT item (name, n:note)> <!ATTLIST item id ID #REQUIRED see IDREF #REQUIRED>"
    print "<!ELEMENT name (#PCDATA)> <!ELEMENT n:note (#PCDATA)> <!ENTITY maker 'Smith and Sons'>"
    print "]><catalogue xmlns:n='urn:notes'>"
    for (item = 0; item < items; item++) {
        printf "<item id='i%d' see='i%d'><name>Part %x</name>", item, item * 7919 % items, item
        printf "<n:note>Made by &maker; in %d</n:note></item>\n", 1900 + item % 120
    }
    print "</catalogue>"
}
