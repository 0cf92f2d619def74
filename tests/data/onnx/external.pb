Bexternalj
locationexternal.binj
offset4j
length8p