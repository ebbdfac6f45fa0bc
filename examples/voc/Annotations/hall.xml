<annotation>
  <filename>hall.jpg</filename>
  <size><width>640</width><height>480</height></size>
</annotation>
